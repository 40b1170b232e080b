"""Text about the surroundings, gathered for the model and never stored in the transcript."""

import asyncio
from collections.abc import Iterable
from enum import StrEnum
from html import escape
from typing import TYPE_CHECKING, Any, Protocol

from ..bus.events import SourceFailed
from ..plugins.injection import call_needs, resolved

if TYPE_CHECKING:
    from ..session.scope import Scope
    from ..session.view import SessionView

GATHER_SECONDS = 60


class Placement(StrEnum):
    SESSION = "session"
    """Gathered once, into the system prompt."""
    RUN = "run"
    """Gathered as each run starts, and added to the user's message."""
    CALL = "call"
    """Gathered for each call and sent last, so it is never part of a cached prefix."""


class ContextSource(Protocol):
    """It may also have a `placement`, and a `tag` to use in place of `<context name="...">`."""

    @property
    def name(self) -> str: ...

    async def gather(self, session: "SessionView", *_: Any, **services: Any) -> str | None: ...


def placement_of(source: ContextSource) -> Placement:
    return Placement(getattr(source, "placement", Placement.SESSION))


async def gather_blocks(sources: Iterable[ContextSource], scope: "Scope") -> list[tuple[ContextSource, str]]:
    """In the sources' order, without those that fail or have nothing to say."""
    sources = list(sources)
    blocks = await asyncio.gather(*(_block(source, scope) for source in sources))
    return [(source, block) for source, block in zip(sources, blocks, strict=True) if block]


async def _block(source: ContextSource, scope: "Scope") -> str | None:
    try:
        async with asyncio.timeout(GATHER_SECONDS):
            needs = call_needs(method) if (method := getattr(type(source), "gather", None)) else []
            services = await scope.wiring.provide(needs, type(source)) if needs else {}
            text = await resolved(source.gather(scope.view, **services))
        if not text:
            return None
        tag = getattr(source, "tag", None)
        opening = f"<{tag}>" if tag else f'<context name="{escape(source.name)}">'
        closing = f"</{tag or 'context'}>"
        # Gathered text cannot end its own block.
        return f"{opening}\n{text.replace(closing, '&lt;' + closing[1:])}\n{closing}"
    except Exception as error:
        scope.bus.emit(SourceFailed(source.name, f"{type(error).__name__}: {error}"))
        return None
