"""What `Agent.stream` yields."""

from typing import Any, Generic, TypeAlias, TypeVar

from attrs import frozen

from .._engine.loop.result import AskResult
from .._engine.session.question import Question
from .._values.events import HandedOff
from .._values.messages import Citation, ProviderToolUse

T = TypeVar("T")


@frozen
class TextDelta:
    """More of a reply's words."""

    text: str


@frozen
class ReasoningDelta:
    """More of the model's reasoning."""

    text: str


@frozen
class PartialOutput(Generic[T]):
    """The answer so far, when `output=` names a type. No validator has seen it."""

    data: Any
    """Plain JSON data, whose last string may be unfinished."""
    output: T | None
    """The same as the type that was asked for, once enough has come to fit it."""


@frozen
class Discarded:
    """Forget the latest reply's text and partial outputs. It broke off, or was not accepted."""

    reason: str


@frozen
class ToolCalled:
    """The model calls a tool, which starts once the stream is asked for what follows the reply."""

    name: str
    arguments: dict[str, Any]
    id: str


@frozen
class ToolReturned:
    """A tool call's result, as the model reads it."""

    name: str
    text: str
    id: str
    ok: bool
    """False if it failed, was refused or was not run."""


StreamEvent: TypeAlias = (
    TextDelta
    | ReasoningDelta
    | Citation
    | ProviderToolUse
    | PartialOutput[T]
    | Discarded
    | ToolCalled
    | ToolReturned
    | HandedOff
    | Question
    | AskResult[T]
)
