"""What a model answers."""

import json
from collections import Counter
from typing import Any, Generic, TypeVar

from pydantic import Field

from .messages import Citation, ProviderToolUse, ToolCall, Value

T = TypeVar("T")
N = TypeVar("N", int, float)


def _is_none(value: object) -> bool:
    return value is None


class Usage(Value):
    """The tokens and the cost of a call, or of several added with `+`."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    reasoning_tokens: int | None = None
    cached_tokens: int | None = Field(default=None, exclude_if=_is_none)
    cache_write_tokens: int | None = Field(default=None, exclude_if=_is_none)
    """These, and `cached_tokens`, are part of `prompt_tokens`."""
    cache_write_1h_tokens: int | None = Field(default=None, exclude_if=_is_none)
    """The part of `cache_write_tokens` that is kept for an hour, which costs more."""
    audio_tokens: int | None = Field(default=None, exclude_if=_is_none)
    """The part of `prompt_tokens` that is sound, which costs more."""
    web_searches: int | None = Field(default=None, exclude_if=_is_none)
    """Those that the provider ran itself, for a fee."""
    tool_uses: dict[str, int] | None = Field(default=None, exclude_if=_is_none)
    """How often the vendor ran each of its own tools."""
    cost_usd: float | None = Field(default=None, exclude_if=_is_none)
    """None is unknown, which differs from free. A sum with an unknown part is unknown."""
    estimated: bool = Field(default=False, exclude_if=lambda value: not value)
    """True when the provider did not count it all, as for a stream that was stopped early."""
    unconfirmed_tokens: int | None = Field(default=None, exclude_if=_is_none)
    unconfirmed_usd: float | None = Field(default=None, exclude_if=_is_none)
    """The parts of `total_tokens` and `cost_usd` that are estimated."""
    passes: "tuple[tuple[str | None, Usage], ...]" = Field(default=(), exclude=True, repr=False)
    """If the provider ran several passes for one call: each one's model, if it names one, and its share."""

    def __add__(self, other: "Usage") -> "Usage":
        unknown = self.cost_usd is None or other.cost_usd is None
        return Usage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            total_tokens=self.total_tokens + other.total_tokens,
            reasoning_tokens=_sum(self.reasoning_tokens, other.reasoning_tokens),
            cached_tokens=_sum(self.cached_tokens, other.cached_tokens),
            cache_write_tokens=_sum(self.cache_write_tokens, other.cache_write_tokens),
            cache_write_1h_tokens=_sum(self.cache_write_1h_tokens, other.cache_write_1h_tokens),
            audio_tokens=_sum(self.audio_tokens, other.audio_tokens),
            web_searches=_sum(self.web_searches, other.web_searches),
            tool_uses=_sum_each(self.tool_uses, other.tool_uses),
            cost_usd=None if unknown else (self.cost_usd or 0) + (other.cost_usd or 0),
            estimated=self.estimated or other.estimated,
            unconfirmed_tokens=_sum(self.unconfirmed_tokens, other.unconfirmed_tokens),
            unconfirmed_usd=_sum(self.unconfirmed_usd, other.unconfirmed_usd),
        )


def _sum(a: N | None, b: N | None) -> N | None:
    return None if a is None and b is None else (a or 0) + (b or 0)


def _sum_each(a: dict[str, int] | None, b: dict[str, int] | None) -> dict[str, int] | None:
    return dict(Counter(a) + Counter(b)) if a and b else a or b


def add_usage(total: Usage | None, more: Usage) -> Usage:
    """Add to a total, which is None before the first call."""
    return more if total is None else total + more


class ToolCallDelta(Value):
    """A piece of a streamed tool call. The pieces of one call share an `index`."""

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str | None = None


class StreamChunk(Value):
    """A piece of a reply."""

    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCallDelta] | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    raw: Any = None
    refusal: str = ""
    opaque: dict[str, Any] | None = None
    """The reply's `Message.opaque`, whole. The last one counts."""
    citations: list[Citation] | None = Field(default=None, exclude_if=_is_none)
    """More of the reply's sources."""
    provider_tool_uses: list[ProviderToolUse] | None = Field(default=None, exclude_if=_is_none)
    """More uses of the vendor's own tools."""
    void: bool = False
    """True when the stream broke: forget the chunks of this reply so far. A retry may follow."""
    input_usage: Usage | None = Field(default=None, exclude=True, repr=False)
    """From a provider that counts the input before it answers, in a chunk of its own. Only the gateway
    sees it, and bills by it if the reply never ends."""
    sending: list[bytes] | None = Field(default=None, exclude=True, repr=False)
    """The body that is about to leave, in pieces. Only the gateway sees it. See `encodes_in_send`."""


class GenerateResponse(Value):
    """A whole reply."""

    text: str = ""
    reasoning: str | None = None
    tool_calls: list[ToolCall] | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    raw: Any = None
    refusal: str | None = None
    opaque: dict[str, Any] | None = None
    citations: list[Citation] | None = Field(default=None, exclude_if=_is_none)
    provider_tool_uses: list[ProviderToolUse] | None = Field(default=None, exclude_if=_is_none)

    def as_chunk(self) -> "StreamChunk":
        """The whole reply as one chunk, for middleware to yield. It has no usage."""
        calls = [
            ToolCallDelta(index=index, id=call.id, name=call.name, arguments=json.dumps(call.arguments))
            for index, call in enumerate(self.tool_calls or ())
        ]
        return StreamChunk(
            text=self.text,
            reasoning=self.reasoning or "",
            tool_calls=calls or None,
            finish_reason=self.finish_reason,
            refusal=self.refusal or "",
            opaque=self.opaque,
            citations=self.citations,
            provider_tool_uses=self.provider_tool_uses,
        )


class StructuredResponse(Value, Generic[T]):
    """A whole reply, with its answer as `parsed`."""

    text: str = ""
    reasoning: str | None = None
    parsed: T | None = None
    refusal: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    raw: Any = None
