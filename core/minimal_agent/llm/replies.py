"""What a model answers."""

from typing import Any, Generic, TypeVar

from pydantic import Field

from .messages import ToolCall, Value

T = TypeVar("T")


class Usage(Value):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    reasoning_tokens: int | None = None
    cached_tokens: int | None = Field(default=None, exclude_if=lambda value: value is None)
    cache_write_tokens: int | None = Field(default=None, exclude_if=lambda value: value is None)
    """These, and `cached_tokens`, are part of `prompt_tokens`."""
    cost_usd: float | None = Field(default=None, exclude_if=lambda value: value is None)
    """None is unknown, which differs from free. A sum with an unknown part is unknown."""
    estimated: bool = Field(default=False, exclude_if=lambda value: not value)
    """True when the provider reported nothing and the counts come from the text's size."""

    def __add__(self, other: "Usage") -> "Usage":
        unknown = self.cost_usd is None or other.cost_usd is None
        return Usage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            total_tokens=self.total_tokens + other.total_tokens,
            reasoning_tokens=_sum(self.reasoning_tokens, other.reasoning_tokens),
            cached_tokens=_sum(self.cached_tokens, other.cached_tokens),
            cache_write_tokens=_sum(self.cache_write_tokens, other.cache_write_tokens),
            cost_usd=None if unknown else (self.cost_usd or 0) + (other.cost_usd or 0),
            estimated=self.estimated or other.estimated,
        )


def _sum(a: int | None, b: int | None) -> int | None:
    return None if a is None and b is None else (a or 0) + (b or 0)


def add_usage(total: Usage | None, more: Usage) -> Usage:
    return more if total is None else total + more


class ToolCallDelta(Value):
    index: int
    id: str | None = None
    name: str | None = None
    arguments: str | None = None


class StreamChunk(Value):
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCallDelta] | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    raw: Any = None
    refusal: str = ""
    opaque: dict[str, Any] | None = None
    """The reply's `Message.opaque`, whole. The last one counts."""
    void: bool = False
    """True when the stream broke: forget the chunks of this reply so far. A retry may follow."""


class GenerateResponse(Value):
    text: str = ""
    reasoning: str | None = None
    tool_calls: list[ToolCall] | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    raw: Any = None
    refusal: str | None = None
    opaque: dict[str, Any] | None = None


class StructuredResponse(Value, Generic[T]):
    text: str = ""
    reasoning: str | None = None
    parsed: T | None = None
    refusal: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    raw: Any = None
