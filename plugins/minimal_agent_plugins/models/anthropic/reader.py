"""Replies in the Messages format."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import add
from typing import Any

from attrs import Factory, define

from minimal_agent.llm import (
    Citation,
    LLMTool,
    ProviderToolUse,
    StreamAccumulator,
    StreamChunk,
    ToolCallDelta,
    Usage,
)
from minimal_agent_plugins.models.chat_completions.api import (
    ArgumentNames,
    EventReader,
    as_count,
    as_list,
    as_object,
    as_text,
    dump,
    tool_name,
)

from .blocks import Block, checksum, is_thinking, is_vendors
from .pairs import is_open


@define
class _Open:
    start: Block
    call: int | None = None
    names: ArgumentNames = Factory(lambda: ArgumentNames((), ""))
    size: int = 0
    signature: list[str] = Factory(list)
    citations: list[Block] = Factory(list)
    input: list[str] = Factory(list)
    """Of a tool that the vendor runs."""


class MessagesReader(EventReader):
    def __init__(self, tools: Sequence[LLMTool], owner: Mapping[str, str]) -> None:
        self._tools, self._owner = tools, owner
        self._blocks: dict[int | None, _Open] = {}
        self._calls = 0
        self._thought = StreamAccumulator()
        self._usage: dict[str, Any] = {}
        self._stop: dict[str, Any] = {}
        self._container: object = None

    def whole(self, body: dict[str, Any]) -> StreamChunk | None:
        if not isinstance(body.get("content"), list):
            return None
        chunks = [self._start(index, block) for index, block in enumerate(as_list(body["content"]))]
        self._usage, self._stop = as_object(body.get("usage")), body
        end = self._end()
        calls = [call for chunk in (*chunks, end) for call in chunk.tool_calls or ()]
        text = "".join(chunk.text for chunk in chunks)
        return end.model_copy(
            update={"text": text, "reasoning": self._thought.reasoning, "tool_calls": calls or None}
        )

    def event(self, event: dict[str, Any]) -> StreamChunk | None:
        index, delta = as_count(event.get("index")), as_object(event.get("delta"))
        match event.get("type"):
            case "content_block_delta" if block := self._blocks.get(index):
                return self._grow(block, delta)
            case "content_block_start":
                chunk = self._start(index, as_object(event.get("content_block")))
                return chunk if chunk.text or chunk.reasoning or chunk.tool_calls else None
            case "message_start":
                self._container = as_object(event.get("message")).get("container")
                self._usage = dict(as_object(as_object(event.get("message")).get("usage")))
                if counted := _usage(self._usage):
                    return StreamChunk(input_usage=counted)
            case "message_delta":
                # Counts are totals so far, and one that is null has not changed.
                self._usage |= {k: v for k, v in as_object(event.get("usage")).items() if v is not None}
                self._stop |= delta
            case "message_stop":
                return self._end()
        return None

    def _start(self, index: int | None, start: Block) -> StreamChunk:
        block = self._blocks[index] = _Open(start, citations=list(as_list(start.get("citations"))))
        if is_vendors(start):
            return StreamChunk()
        if start.get("type") != "tool_use":
            return self._grow(block, start) or StreamChunk()
        block.call, self._calls = self._calls, self._calls + 1
        name = tool_name(as_text(start.get("name")), self._tools)
        block.names = ArgumentNames(self._tools, name)
        return StreamChunk(
            tool_calls=[ToolCallDelta(index=block.call, id=as_text(start.get("id")), name=name)]
        )

    def _grow(self, block: _Open, delta: Block) -> StreamChunk | None:
        if "signature" in delta:
            block.signature.append(as_text(delta["signature"]))
        if "citation" in delta and (citation := as_object(delta["citation"])):
            block.citations.append(citation)
        if block.call is None and "partial_json" in delta:
            block.input.append(as_text(delta["partial_json"]))
        if text := as_text(delta.get("text")):
            chunk = StreamChunk(text=text)
        elif text := as_text(delta.get("thinking")):
            self._thought.add(chunk := StreamChunk(reasoning=text))
        elif block.call is not None and (text := as_text(delta.get("partial_json"))):
            chunk = StreamChunk(
                tool_calls=[ToolCallDelta(index=block.call, arguments=block.names.restored(text))]
            )
        else:
            return None
        block.size += len(text)
        return chunk

    def _end(self) -> StreamChunk:
        self.finished = True
        reason = as_text(self._stop.get("stop_reason")) or "end_turn"
        explanation = as_text(as_object(self._stop.get("stop_details")).get("explanation"))
        unstreamed = [
            ToolCallDelta(
                index=block.call,
                arguments=block.names.restored(dump(block.start.get("input") or {}).decode()),
            )
            for block in self._blocks.values()
            if block.call is not None and not block.size
        ]
        layout = [slot for block in self._blocks.values() if (slot := _slot(block))]
        usage = _usage(self._usage)
        if usage and (uses := _tool_uses(layout, usage)):
            usage = usage.model_copy(update={"tool_uses": uses})
        return StreamChunk(
            tool_calls=unstreamed or None,
            finish_reason=reason,
            refusal=(explanation or "The model declined to answer.") if reason == "refusal" else "",
            usage=usage,
            opaque=self._opaque(layout, reason),
            citations=_citations(layout) or None,
            provider_tool_uses=_uses(layout) or None,
        )

    def _opaque(self, layout: list[Block], reason: str) -> dict[str, Any] | None:
        vendors = [slot for slot in layout if is_vendors(slot) or slot.keys() & {"citations", "caller"}]
        if not (vendors or any(map(is_thinking, layout))):
            return None
        opaque = {**self._owner, "blocks": layout, "check": checksum(self._thought.reasoning)}
        if vendors:
            opaque["tool_bytes"] = len(dump(vendors))
        if is_open(layout) or reason == "pause_turn":
            opaque["open"] = True
        if container := as_object(self._stop.get("container") or self._container):
            opaque["container"] = container
        return opaque


def _citations(layout: list[Block]) -> list[Citation]:
    found, end = [], 0
    for slot in (each for each in layout if each["type"] == "text"):
        start, end = end, end + slot["size"]
        found += [
            Citation(
                url=as_text(each.get("url") or each.get("source")) or None,
                title=as_text(each.get("title") or each.get("document_title")) or None,
                quote=as_text(each.get("cited_text")) or None,
                start=start,
                end=end,
            )
            for each in slot.get("citations", ())
        ]
    return found


def _uses(layout: list[Block]) -> list[ProviderToolUse]:
    """After a pause, a result comes without its use. It is then listed only if it failed."""
    uses: dict[str, ProviderToolUse] = {}
    for slot in filter(is_vendors, layout):
        if slot["type"].endswith("_tool_use"):
            id = as_text(slot.get("id"))
            uses[id] = ProviderToolUse(
                name=as_text(slot.get("name")), id=id, input=as_object(slot.get("input"))
            )
        elif error := _failure(slot):
            id = as_text(slot.get("tool_use_id"))
            use = uses.get(id) or ProviderToolUse(name=slot["type"].removesuffix("_tool_result"), id=id)
            uses[id] = use.model_copy(update={"error": error})
    return list(uses.values())


def _failure(result: Block) -> str | None:
    content = as_object(result.get("content"))
    if result.get("is_error") or as_text(content.get("type")).endswith("_error"):
        return as_text(content.get("error_code")) or "failed"
    return f"exit status {status}" if (status := content.get("return_code")) else None


def _tool_uses(layout: list[Block], usage: Usage) -> dict[str, int]:
    """Searches are as the vendor counts them, since one that fails is free."""
    names = [as_text(slot.get("name")) for slot in layout if slot["type"] == "server_tool_use"]
    uses = Counter("code_execution" if name.endswith("code_execution") else name for name in names)
    uses["web_search"] = usage.web_searches or 0
    return dict(+uses)


def _slot(block: _Open) -> Block | None:
    """What the message itself does not hold of a block."""
    match kind := block.start.get("type"):
        case "thinking":
            return {"type": kind, "size": block.size, "signature": "".join(block.signature)}
        case "redacted_thinking":
            return {"type": kind, "data": as_text(block.start.get("data"))}
        case "text":
            cited = {"citations": block.citations} if block.citations else {}
            return {"type": kind, "size": block.size, **cited}
        case "tool_use":
            caller = as_object(block.start.get("caller"))  # the vendor's sandbox, if its code made the call
            return {"type": kind} | ({"caller": caller} if "tool_id" in caller else {})
    if not is_vendors(block.start):
        return None
    with suppress(ValueError):  # it came whole, or was cut off
        return block.start | {"input": json.loads("".join(block.input))}
    return block.start


def _usage(usage: dict[str, Any]) -> Usage | None:
    """The top-level counts leave out compaction, advisors and models that declined. `iterations` has all."""
    top = _counts(usage)
    iterations = [as_object(each) for each in as_list(usage.get("iterations"))]
    kinds = [each.get("type") for each in iterations]
    if kinds in ([], ["message"]):
        return top if top.total_tokens else None
    passes = [(as_text(each.get("model")) or None, _counts(each)) for each in iterations]
    # What only the top level has goes with the reply's own pass.
    only_top = Usage(reasoning_tokens=top.reasoning_tokens, web_searches=top.web_searches)
    replies = [index for index, kind in enumerate(kinds) if kind in ("message", "fallback_message")]
    if replies:
        model, counts = passes[replies[-1]]
        passes[replies[-1]] = model, counts + only_top
    else:
        passes.append((None, top))
    total = reduce(add, (counts for _, counts in passes))
    return total.model_copy(update={"passes": tuple(passes)})


def _counts(usage: dict[str, Any]) -> Usage:
    read, written = (as_count(usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
    sent = (as_count(usage.get("input_tokens")) or 0) + (read or 0) + (written or 0)
    got = as_count(usage.get("output_tokens")) or 0
    for_an_hour = as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Usage(
        prompt_tokens=sent,
        completion_tokens=got,
        total_tokens=sent + got,
        reasoning_tokens=as_count(as_object(usage.get("output_tokens_details")).get("thinking_tokens")),
        cached_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=for_an_hour or None,
        web_searches=as_count(as_object(usage.get("server_tool_use")).get("web_search_requests")) or None,
    )
