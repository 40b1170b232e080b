"""Text about the surroundings, gathered for the model and never stored in the transcript."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from html import escape
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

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
STAYS = "stays:"
"""The start of the key under which the text of a source that stays is recorded."""
FAILED = "(failed)"
WITHDRAWN = "This no longer applies."

SourceText = str | Mapping[str, str] | None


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

    async def gather(self, session: "SessionView", *_: Any, **services: Any) -> SourceText:
        """The text, or None if there is nothing to say. A mapping gives a block for each of its names."""


class SourceFields(ContextSource, Protocol):
    """A context source with its optional fields. Type checkers would require them of a `ContextSource`."""

    placement: Placement = Placement.SESSION
    include: Literal["always", "unless_listed", "default_prompt"] = "always"
    """For a plugin's source: whether it gives way to the agent's own sources, or to its own prompt too."""
    tag: str | None = None
    """To use in place of `<context name="...">`."""
    stays: bool = False
    """Whether its text is journaled and stays where it was sent. It is sent again only when it changes."""
    again_after: Sequence[str] = ()
    """For a RUN source that stays: the tools after whose calls it is gathered again."""


class Gathered(NamedTuple):
    """What a source said."""

    key: str
    source: ContextSource
    blocks: dict[str, str]
    """By the source's key. For a mapping, a line break and the name follow it."""
    has_failed: bool

    @property
    def text(self) -> str:
        return "\n\n".join(self.blocks.values())

    @property
    def stays(self) -> bool:
        return self.key.startswith(STAYS)


def fields_of(source: ContextSource) -> SourceFields:
    return read_as(SourceFields, source)


def placement_of(source: ContextSource) -> Placement:
    return Placement(getattr(source, "placement", SourceFields.placement))


def gather_needs(source: ContextSource) -> list[Need]:
    method = getattr(type(source), "gather", None)  # an instance may have been given its own
    return call_needs(method) if method else []


async def gather_blocks(sources: Mapping[str, ContextSource], scope: "Scope") -> list[Gathered]:
    """`sources` are by their keys. One that fails or has nothing to say has no blocks."""
    if scope.tape:
        texts = [scope.tape.source(key) for key in sources]
    else:
        asked = [_text(source, scope) for source in sources.values()]
        texts = await asyncio.gather(*asked) if len(asked) > 1 else [await each for each in asked]
        scope.gathered.update(zip(sources, texts, strict=True))
    return [_gathered(key, source, text) for (key, source), text in zip(sources.items(), texts, strict=True)]


async def gather_prompt(function: PromptFunction, scope: "Scope") -> str:
    """It is recorded as a source's text is. Unlike a source, it fails the run if it raises."""
    if scope.tape:
        return str(scope.tape.source(PROMPT) or "")
    text = await call_with_services(function, scope)
    if not isinstance(text, str):
        raise ConfigError(f"The prompt function must return text, not {type(text).__name__}.")
    scope.gathered[PROMPT] = text
    return text


def by_key(sources: Iterable[ContextSource]) -> dict[str, ContextSource]:
    """Each source under the key that its text is recorded with."""
    keyed: dict[str, ContextSource] = {}
    for source in sources:
        key = f"{STAYS if fields_of(source).stays else ''}{placement_of(source)}:{source.name}"
        while key in keyed:
            key += "+"
        keyed[key] = source
    return keyed


def withdrawn(block: str) -> str:
    """The block that takes this one back."""
    opening, *_, closing = block.split("\n")
    return f"{opening}\n{WITHDRAWN}\n{closing}"


async def _text(source: ContextSource, scope: "Scope") -> SourceText:
    try:
        async with asyncio.timeout(GATHER_SECONDS):
            needs = gather_needs(source)
            services = await scope.wiring.provide(needs, type(source)) if needs else {}
            text = await resolved(source.gather(scope.view, **services)) or ""
        if isinstance(text, Mapping) and all(isinstance(each, str) for each in (*text, *text.values())):
            return dict(text)
        if not isinstance(text, str):
            raise TypeError(f"gather returned {type(text).__name__}, not text")
        return text
    except Exception as error:
        scope.bus.emit(SourceFailed(source.name, describe_error(error)))
        return FAILED if fields_of(source).stays else ""


def _gathered(key: str, source: ContextSource, text: SourceText) -> Gathered:
    if not text or (text == FAILED and key.startswith(STAYS)):
        return Gathered(key, source, {}, has_failed=bool(text))
    if isinstance(text, str):
        blocks = {key: _block(source.name, fields_of(source).tag, text)}
    else:
        blocks = {f"{key}\n{name}": _block(name, None, each) for name, each in text.items() if each}
    return Gathered(key, source, blocks, has_failed=False)


def _block(name: str, tag: str | None, text: str) -> str:
    opening = f"<{tag}>" if tag else f'<context name="{escape(name)}">'
    closing = f"</{tag or 'context'}>"
    # Gathered text cannot end its own block.
    return f"{opening}\n{text.replace(closing, '&lt;' + closing[1:])}\n{closing}"
