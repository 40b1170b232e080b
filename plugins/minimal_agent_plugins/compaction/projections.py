"""The two ways to stay inside the window."""

from collections.abc import Sequence

from minimal_agent import Message
from minimal_agent.llm import LLMTool

from .compactor import Compactor


class Compacting:
    """The task, a rolling summary and the recent messages."""

    name = "compacting"
    sees_system = sees_tools = summarises = True
    needs_copy = False

    def __init__(self, compactor: Compactor) -> None:
        self._compactor = compactor

    async def project(self, messages: list[Message], tools: Sequence[LLMTool]) -> list[Message]:
        return await self._compactor.project(messages, tools, summarise=self.summarises)


class Window(Compacting):
    """The task and the recent messages, with no call to a model."""

    name = "window"
    automatic = summarises = False
