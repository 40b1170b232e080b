"""A long reply that was asked for whole is streamed underneath, and put together here.

A socket that stays silent for minutes is dropped on the way, and the reply is paid for all the same.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from minimal_agent.llm import Encoder, Endpoint, ModelRequest, StreamChunk, ToolCallDelta
from minimal_agent_plugins.models.chat_completions.api import (
    EventReader,
    as_count,
    as_list,
    as_object,
    as_text,
)

from .blocks import Block
from .options import body_options

MOST_UNSTREAMED = 21_333
"""The output limit above which Anthropic's SDK expects over ten minutes, and insists on a stream."""


def is_streamed(request: ModelRequest, endpoint: Endpoint) -> bool:
    if "stream" in request.extra:
        return bool(request.extra["stream"])
    return request.stream or body_options(request, endpoint)["max_tokens"] > MOST_UNSTREAMED


class StreamsLongReplies:
    """An encoder that asks for a stream wherever `is_streamed` says so."""

    def __init__(self, encoder: Encoder, endpoint: Endpoint) -> None:
        self._encoder, self._endpoint = encoder, endpoint

    def encode(self, request: ModelRequest) -> list[bytes]:
        if not request.stream and is_streamed(request, self._endpoint):
            request = request.replace(stream=True)
        return self._encoder.encode(request)


class GatheringReader(EventReader):
    """Gives a stream as one chunk, whose `raw` is the message that would have come whole."""

    def __init__(self, reader: EventReader, want_raw: bool) -> None:
        self._reader, self._want_raw = reader, want_raw
        self._chunks: list[StreamChunk] = []
        self._events: list[dict[str, Any]] = []

    def whole(self, body: dict[str, Any]) -> StreamChunk | None:
        return self._reader.whole(body)

    def event(self, event: dict[str, Any]) -> StreamChunk | None:
        if self._want_raw:
            self._events.append(event)
        chunk = self._reader.event(event)
        if chunk is None or chunk.input_usage:
            return chunk
        self._chunks.append(chunk)
        self.finished = self._reader.finished
        return self._joined() if self.finished else None

    def _joined(self) -> StreamChunk:
        chunks = self._chunks
        fields: dict[str, Any] = {"raw": _message(self._events) if self._want_raw else None}
        for name, last in chunks[-1]:
            values = [value for chunk in chunks if (value := getattr(chunk, name))]
            if values and name != "finish_reason" and isinstance(values[0], str):
                fields[name] = "".join(values)
            elif values and isinstance(values[0], list | tuple):
                fields[name] = type(values[0])(item for value in values for item in value)
            else:
                fields.setdefault(name, last)
        fields["tool_calls"] = _whole_calls(fields["tool_calls"] or ()) or None
        return chunks[-1].model_copy(update=fields)


def _whole_calls(deltas: Iterable[ToolCallDelta]) -> list[ToolCallDelta]:
    calls: dict[int, list[ToolCallDelta]] = {}
    for delta in deltas:
        calls.setdefault(delta.index, []).append(delta)
    return [
        parts[0].model_copy(update={"arguments": "".join(part.arguments or "" for part in parts)})
        for parts in calls.values()
    ]


def _message(events: list[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    blocks: dict[int | None, tuple[Block, list[Block]]] = {}
    for event in events:
        index, delta = as_count(event.get("index")), as_object(event.get("delta"))
        match event.get("type"):
            case "message_start":
                message = dict(as_object(event.get("message")))
            case "content_block_start":
                blocks[index] = as_object(event.get("content_block")), []
            case "content_block_delta" if index in blocks:
                blocks[index][1].append(delta)
            case "message_delta":
                counts = {k: v for k, v in as_object(event.get("usage")).items() if v is not None}
                rest = {k: v for k, v in event.items() if k not in ("type", "delta")}
                message |= rest | delta | {"usage": as_object(message.get("usage")) | counts}
    return message | {"content": [_block(*each) for each in blocks.values()]}


def _block(start: Block, deltas: list[Block]) -> Block:
    block = dict(start)
    for name in ("text", "thinking", "signature", "content", "partial_json"):
        if text := "".join(as_text(delta.get(name)) for delta in deltas):
            block[name] = as_text(block.get(name)) + text
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        block["citations"] = [*as_list(block.get("citations")), *citations]
    if arguments := block.pop("partial_json", None):
        with suppress(ValueError):  # the output limit may have cut them
            block["input"] = json.loads(arguments)
    return block
