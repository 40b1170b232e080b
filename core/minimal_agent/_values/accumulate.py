"""Putting a streamed reply back together."""

import json
from collections.abc import Container
from typing import Any

from attrs import Factory, define
from pydantic_core import from_json

from .messages import RAW_ARGUMENTS, Citation, ProviderToolUse, ToolCall
from .replies import GenerateResponse, StreamChunk, ToolCallDelta, Usage

_encode_strictly = json.JSONEncoder(allow_nan=False).encode
_TEXT_ALONE = frozenset({"text"})


@define
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = Factory(list)


class StreamAccumulator:
    """Collects chunks into one reply. Providers give each call one index, and its name once."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._calls: dict[int, _PartialCall] = {}
        self._citations: list[Citation] = []
        self._uses: list[ProviderToolUse] = []
        self._raw: Any = None
        self._opaque: dict[str, Any] | None = None
        self.finish_reason: str | None = None
        self.usage: Usage | None = None

    def add(self, chunk: StreamChunk) -> None:
        """Take in the next chunk. A `void` one discards those before it."""
        # Nearly every chunk is given text alone, and to read a model's other fields is slow.
        if chunk.__pydantic_fields_set__ != _TEXT_ALONE:
            self._add_besides_text(chunk)
        if text := chunk.text:
            self._text.append(text)

    def _add_besides_text(self, chunk: StreamChunk) -> None:
        if chunk.void:
            self._reset()
        if chunk.reasoning:
            self._reasoning.append(chunk.reasoning)
        if chunk.refusal:
            self._refusal.append(chunk.refusal)
        if chunk.citations:
            self._citations += chunk.citations
        if chunk.provider_tool_uses:
            self._uses += chunk.provider_tool_uses
        if chunk.tool_calls:
            self._add_calls(chunk.tool_calls)
        if chunk.finish_reason:
            self.finish_reason = chunk.finish_reason
        if chunk.usage:
            self.usage = chunk.usage
        if chunk.opaque:
            self._opaque = chunk.opaque
        self._raw = chunk.raw

    def _add_calls(self, deltas: list[ToolCallDelta]) -> None:
        for delta in deltas:
            call = self._calls.get(delta.index)
            if call is None:
                call = self._calls[delta.index] = _PartialCall()
            call.id = call.id or delta.id or ""
            call.name = call.name or delta.name or ""
            call.arguments.append(delta.arguments or "")

    def has_same_pieces(self, other: "StreamAccumulator") -> bool:
        """Whether both took in the same reply, cut in the same way. Its usage may differ."""
        return vars(self) | {"usage": None} == vars(other) | {"usage": None}

    @property
    def text(self) -> str:
        return _join(self._text)

    @property
    def reasoning(self) -> str:
        return _join(self._reasoning)

    @property
    def size(self) -> int:
        """Characters received so far."""
        arguments = (call.arguments for call in self._calls.values())
        return sum(len(piece) for pieces in (self._text, self._reasoning, *arguments) for piece in pieces)

    def tool_calls(self, taken: Container[str] = ()) -> list[ToolCall]:
        """The calls in order. One whose id is empty, repeated or in `taken` gets a new one."""
        calls: dict[str, ToolCall] = {}
        for _, call in sorted(self._calls.items()):
            call_id, count = call.id, 0
            while not call_id or call_id in calls or call_id in taken:
                count += 1
                call_id = f"{call.id or 'call'}_{count}"
            calls[call_id] = ToolCall(id=call_id, name=call.name, arguments=_arguments(_join(call.arguments)))
        return list(calls.values())

    def response(self, taken: Container[str] = ()) -> GenerateResponse:
        """The reply so far. No tool call in it has an id that is in `taken`."""
        return GenerateResponse(
            text=self.text,
            reasoning=self.reasoning if self._reasoning else None,
            tool_calls=self.tool_calls(taken) or None,
            finish_reason=self.finish_reason,
            usage=self.usage,
            raw=self._raw,
            citations=list(dict.fromkeys(self._citations)) or None,
            provider_tool_uses=self._uses or None,
            opaque=self._opaque,
            refusal=_join(self._refusal) if self._refusal else None,
        )


def _join(pieces: list[str]) -> str:
    # The round trip reunites a surrogate pair that arrived in two chunks.
    text = "".join(pieces)
    return (
        text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    )


def _arguments(text: str) -> dict[str, Any]:
    if not text.strip():
        return {}
    try:
        value = from_json(text.encode("utf-8", "replace"), allow_inf_nan=False)
        if isinstance(value, str):  # a weak model encodes them twice
            value = from_json(value, allow_inf_nan=False)
        _encode_strictly(value)  # 1e999 parses, but could not be sent back
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {RAW_ARGUMENTS: text}
