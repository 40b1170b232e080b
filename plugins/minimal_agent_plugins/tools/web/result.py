"""What the web tools return, and how long they may take."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from attrs import frozen

from minimal_agent.llm import ContentPart
from minimal_agent.tools import ToolError


@frozen
class WebResult:
    text: str
    parts: tuple[ContentPart, ...] = ()

    def __str__(self) -> str:
        return self.text


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise ToolError(f"Not finished within {seconds:g} s (web.timeout_seconds).") from None
