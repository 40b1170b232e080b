"""Text about the surroundings, gathered for the model and never stored in the transcript."""

import asyncio
from collections.abc import Iterable
from enum import StrEnum
from html import escape
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ..._plugins.injection import call_needs, resolved
from ..._plugins.needs import Need
from ..._values.duck import read_as
from ..._values.events import SourceFailed
from ...errors import ConfigError, describe_error
from ..session.calling import call_with_services
from ..spec import PromptFunction

if TYPE_CHECKING:
    from ..session.scope import Scope
    from ..session.view import SessionView

GATHER_SECONDS = 60
PROMPT = "prompt"


class Placement(StrEnum):
    """When a source is gathered, and where its text goes."""

    SESSION = "session"
    """Gathered once, into the system prompt."""
    RUN = "run"
    """Gathered as each run starts, and added to the user's message."""
    CALL = "call"
    """Gathered for each call and sent last, so it is never part of a cached prefix."""


class ContextSource(Protocol):
    """Text for the model about its surroundings. It may also have the fields of `SourceFields`."""

    @property
    def name(self) -> str: ...

    async def gather(self, session: "SessionView", *_: Any, **services: Any) -> str | None:
        """The text, or None if there is nothing to say."""


class SourceFields(ContextSource, Protocol):
    """A context source with its optional fields. Type checkers would require them of a `ContextSource`."""

    placement: Placement = Placement.SESSION
    include: Literal["always", "unless_listed", "default_prompt"] = "always"
    """For a plugin's source: whether it gives way to the agent's own sources, or to its own prompt too."""
    tag: str | None = None
    """To use in place of `<context name="...">`."""


def fields_of(source: ContextSource) -> SourceFields:
    return read_as(SourceFields, source)


def placement_of(source: ContextSource) -> Placement:
    return Placement(fields_of(source).placement)


def gather_needs(source: ContextSource) -> list[Need]:
    method = getattr(type(source), "gather", None)  # an instance may have been given its own
    return call_needs(method) if method else []


async def gather_blocks(sources: Iterable[ContextSource], scope: "Scope") -> list[tuple[ContextSource, str]]:
    """In the sources' order, without those that fail or have nothing to say."""
    sources = list(sources)
    keys = _keys(sources)
    if scope.tape:
        texts = [scope.tape.source(key) for key in keys]
    else:
        texts = await asyncio.gather(*(_text(source, scope) for source in sources))
        scope.gathered.update(zip(keys, texts, strict=True))
    return [(source, _block(source, text)) for source, text in zip(sources, texts, strict=True) if text]


async def gather_prompt(function: PromptFunction, scope: "Scope") -> str:
    """It is recorded as a source's text is. Unlike a source, it fails the run if it raises."""
    if scope.tape:
        return scope.tape.source(PROMPT) or ""
    text = await call_with_services(function, scope)
    if not isinstance(text, str):
        raise ConfigError(f"The prompt function must return text, not {type(text).__name__}.")
    scope.gathered[PROMPT] = text
    return text


def _keys(sources: list[ContextSource]) -> list[str]:
    keys: list[str] = []
    for source in sources:
        key = f"{placement_of(source)}:{source.name}"
        while key in keys:
            key += "+"
        keys.append(key)
    return keys


async def _text(source: ContextSource, scope: "Scope") -> str | None:
    """Empty if the source fails or has nothing to say."""
    try:
        async with asyncio.timeout(GATHER_SECONDS):
            needs = gather_needs(source)
            services = await scope.wiring.provide(needs, type(source)) if needs else {}
            text = await resolved(source.gather(scope.view, **services)) or ""
        if not isinstance(text, str):
            raise TypeError(f"gather returned {type(text).__name__}, not text")
        return text
    except Exception as error:
        scope.bus.emit(SourceFailed(source.name, describe_error(error)))
        return ""


def _block(source: ContextSource, text: str) -> str:
    tag = fields_of(source).tag
    opening = f"<{tag}>" if tag else f'<context name="{escape(source.name)}">'
    closing = f"</{tag or 'context'}>"
    # Gathered text cannot end its own block.
    return f"{opening}\n{text.replace(closing, '&lt;' + closing[1:])}\n{closing}"
