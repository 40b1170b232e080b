"""A reply, in minimal_agent's terms."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic_ai import messages as theirs
from pydantic_ai.usage import RequestUsage

from minimal_agent.llm import ModelRequest, ProviderToolUse, StreamChunk, ToolCallDelta, Usage

from . import native
from .requests import tool_alias

_IN_THE_MESSAGE = ("content", "tool_name", "args", "tool_call_id")


def chunk_of(event: object) -> StreamChunk | None:
    """The text or thinking in a stream's event. Tool calls come whole, in the last chunk."""
    match event:
        case theirs.PartStartEvent(part=theirs.TextPart(content=text)):
            return StreamChunk(text=text) if text else None
        case theirs.PartDeltaEvent(delta=theirs.TextPartDelta(content_delta=text)):
            return StreamChunk(text=text) if text else None
        case theirs.PartStartEvent(part=theirs.ThinkingPart(content=thought)):
            return StreamChunk(reasoning=thought) if thought else None
        case theirs.PartDeltaEvent(delta=theirs.ThinkingPartDelta(content_delta=more)):
            return StreamChunk(reasoning=more) if more else None
    return None


def last_chunk(
    response: theirs.ModelResponse, request: ModelRequest, owner: Mapping[str, str]
) -> StreamChunk:
    """All of the reply that was not streamed."""
    names = {tool_alias(tool.name): tool.name for tool in request.tools}
    calls = [
        ToolCallDelta(
            index=index,
            id=call.tool_call_id,
            name=names.get(call.tool_name, call.tool_name),
            arguments=call.args if isinstance(call.args, str) else call.args_as_json_str(),
        )
        for index, call in enumerate(response.tool_calls)
    ]
    uses = native.uses(response)
    unseen = [] if request.stream else response.parts
    return StreamChunk(
        text="".join(part.content for part in unseen if isinstance(part, theirs.TextPart)),
        reasoning="".join(part.content for part in unseen if isinstance(part, theirs.ThinkingPart)),
        tool_calls=calls or None,
        finish_reason=_finish_reason(response),
        usage=_usage(response.usage, uses),
        citations=native.citations(response) or None,
        provider_tool_uses=uses or None,
        opaque=_opaque(response, owner),
        raw=response if request.want_raw else None,
    )


def vendors_reason(response: theirs.ModelResponse) -> str | None:
    return (response.provider_details or {}).get("finish_reason")


def _finish_reason(response: theirs.ModelResponse) -> str | None:
    reason = response.finish_reason
    if response.state == "suspended":
        return "pause_turn"
    if reason == "tool_call" or (reason == "stop" and response.tool_calls):
        return "tool_calls"
    return reason or vendors_reason(response)


def _usage(counts: RequestUsage, uses: list[ProviderToolUse]) -> Usage | None:
    if not counts.total_tokens:
        return None
    used = Counter(each.name for each in uses)
    searches = getattr(counts, "web_searches", None)
    if searches is not None or "web_search_requests" in counts.details:
        used["web_search"] = searches or 0  # as the vendor bills them
    return Usage(
        web_searches=searches or None,
        tool_uses=dict(+used) or None,
        prompt_tokens=counts.input_tokens,
        completion_tokens=counts.output_tokens,
        total_tokens=counts.total_tokens,
        reasoning_tokens=counts.output_reasoning_tokens or None,
        cached_tokens=counts.cache_read_tokens or None,
        cache_write_tokens=counts.cache_write_tokens or None,
        cache_write_1h_tokens=counts.cache_write_1h_tokens or None,
    )


def _opaque(response: theirs.ModelResponse, owner: Mapping[str, str]) -> dict[str, Any] | None:
    """The parts without what the message holds itself. `requests` puts the two together again."""
    [dumped] = theirs.ModelMessagesTypeAdapter.dump_python([response], mode="json")
    parts = []
    for part in dumped["parts"]:
        if part["part_kind"] == "text":
            part["length"] = len(part["content"])
        left_out = _IN_THE_MESSAGE if part["part_kind"] in ("text", "tool-call") else ()
        # A native tool's result needs its content, even if that is None.
        kept = {key: value for key, value in part.items() if value is not None or key == "content"}
        parts.append({key: value for key, value in kept.items() if key not in left_out})
    if all(part.keys() <= {"part_kind", "length"} for part in parts):
        return None
    vendors = [part for part in parts if part["part_kind"].startswith("builtin-tool")]
    return {
        **owner,
        **({"tool_bytes": len(json.dumps(vendors))} if vendors else {}),
        "provider_name": response.provider_name,
        "model_name": response.model_name,
        "parts": parts,
    }
