"""Replies in the Responses format."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from minimal_agent.llm import Citation, LLMTool, ProviderToolUse, StreamChunk, ToolCallDelta, Usage
from minimal_agent_plugins.models.chat_completions.api import (
    EventReader,
    Target,
    annotated,
    as_count,
    as_list,
    as_object,
    as_text,
    dump,
    refusal,
    tool_name,
)

from .items import Item, is_vendors

_DELTAS = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}


class ResponsesReader(EventReader):
    """Passes deltas on as they come. The last event supplies whatever had none."""

    def __init__(self, target: Target, tools: Sequence[LLMTool], owner: Mapping[str, str]) -> None:
        self._target, self._tools, self._owner = target, tools, owner
        self._streamed: set[str | int] = set()
        """Fields, and the indexes of calls, that have had a delta."""
        self._calls: dict[str, int] = {}
        self._count = 0
        self._done: list[Item] = []
        self._thought: object = None

    def whole(self, body: dict[str, Any]) -> StreamChunk | None:
        return self._end(body) if "output" in body else None

    def event(self, event: dict[str, Any]) -> StreamChunk | None:
        kind, delta = as_text(event.get("type")), as_text(event.get("delta"))
        if delta and (field := _DELTAS.get(kind)):
            if field == "reasoning":
                before, self._thought = self._thought, (event.get("item_id"), event.get("summary_index"))
                delta = delta if before in (None, self._thought) else "\n\n" + delta
            self._streamed.add(field)
            fields: dict[str, Any] = {field: delta}
            return StreamChunk(**fields)
        item = as_object(event.get("item"))
        if kind == "response.function_call_arguments.delta" and delta and self._count:
            index = self._calls.get(as_text(event.get("item_id")), self._count - 1)
            self._streamed.add(index)
            return StreamChunk(tool_calls=[ToolCallDelta(index=index, arguments=delta)])
        if kind == "response.output_item.added" and item.get("type") == "function_call":
            self._calls[as_text(item.get("id"))] = self._count
            self._count += 1
            return StreamChunk(tool_calls=[self._call(self._count - 1, item, named=True, filled=False)])
        if kind == "response.output_item.done":
            self._done.append(item)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            return self._end({"status": kind.removeprefix("response."), **as_object(event.get("response"))})
        return None

    def _end(self, response: dict[str, Any]) -> StreamChunk:
        if (status := response.get("status")) in ("failed", "cancelled"):
            raise refusal(self._target, response.get("error") or {"message": f"The response is {status}"})
        self.finished = True
        output = as_list(response.get("output")) or self._done
        calls = [item for item in output if item.get("type") == "function_call"]
        deltas = [
            self._call(index, item, named=index >= self._count, filled=index not in self._streamed)
            for index, item in enumerate(calls)
            if index not in self._streamed
        ]
        said = {
            "text": "".join(_texts(output, "output_text")),
            "refusal": "".join(_texts(output, "refusal")),
            "reasoning": "\n\n".join(_texts(output, "summary_text") or _texts(output, "reasoning_text")),
        }
        finish = "tool_calls" if calls else "stop"
        if status == "incomplete":
            finish = as_text(as_object(response.get("incomplete_details")).get("reason")) or "length"
        elif status not in ("completed", "complete", None):
            finish = str(status)  # such as "queued": it is being paid for, so it must not be sent again
        layout = [slot for item in output if (slot := _slot(item))]
        vendors = [slot for slot in layout if is_vendors(slot) or "annotations" in slot]
        needed = vendors or any(slot["type"] == "reasoning" or "phase" in slot for slot in layout)
        size = {"tool_bytes": len(dump(vendors))} if vendors else {}
        rest: dict[str, Any] = {name: text for name, text in said.items() if name not in self._streamed}
        return StreamChunk(
            **rest,
            tool_calls=deltas or None,
            finish_reason=finish,
            usage=_usage(as_object(response.get("usage")), _tool_uses(vendors)),
            citations=_citations(layout) or None,
            provider_tool_uses=[_use(each) for each in vendors if each["type"].endswith("_call")] or None,
            opaque={**self._owner, "items": layout, **size} if needed else None,
        )

    def _call(self, index: int, item: Item, *, named: bool, filled: bool) -> ToolCallDelta:
        return ToolCallDelta(
            index=index,
            id=as_text(item.get("call_id")) if named else None,
            name=tool_name(as_text(item.get("name")), self._tools) if named else None,
            arguments=as_text(item.get("arguments")) if filled else None,
        )


def _texts(output: list[Item], kind: str) -> list[str]:
    parts = (part for item in output for key in ("summary", "content") for part in as_list(item.get(key)))
    return [as_text(part.get("text") or part.get("refusal")) for part in parts if part.get("type") == kind]


def _slot(item: Item) -> Item | None:
    """What the message itself does not hold of an item. None if it cannot be sent back."""
    if is_vendors(item):
        # With nothing stored, the API would look an image up by its id, and fail.
        return None if item["type"] == "image_generation_call" else item
    slot = {name: item[name] for name in ("type", "id", "phase", "encrypted_content") if item.get(name)}
    match item.get("type"):
        case "message":
            size, annotations = 0, []
            for part in (each for each in as_list(item.get("content")) if each.get("type") == "output_text"):
                annotations += [_moved(each, size) for each in as_list(part.get("annotations"))]
                size += len(as_text(part.get("text")))
            return slot | {"size": size} | ({"annotations": annotations} if annotations else {})
        case "reasoning" if item.get("encrypted_content") or _texts([item], "reasoning_text"):
            return slot
        case "function_call":
            return slot
    return None


def _moved(annotation: Item, by: int) -> Item:
    """A message's parts go back as one."""
    places = [name for name in ("index", "start_index", "end_index") if isinstance(annotation.get(name), int)]
    return annotation | {name: annotation[name] + by for name in places}


def _citations(layout: list[Item]) -> list[Citation]:
    found, offset = [], 0
    for slot in (each for each in layout if each["type"] == "message"):
        found += [cited for each in slot.get("annotations", ()) if (cited := annotated(each, offset))]
        offset += slot["size"]
    return found


def _use(item: Item) -> ProviderToolUse:
    given = {key: item[key] for key in ("queries", "code", "name", "arguments") if item.get(key)}
    error = as_text(as_object(item.get("error")).get("message")) or as_text(item.get("error"))
    status = as_text(item.get("status"))
    return ProviderToolUse(
        name=item["type"].removesuffix("_call"),
        id=as_text(item.get("id")),
        input=as_object(item.get("action")) or given,
        error=error or (status if status in ("failed", "incomplete") else None),
    )


def _tool_uses(items: list[Item]) -> dict[str, int]:
    """The uses that have a fee: a container however often it runs, and no page that is merely opened."""
    charged = {
        (item["type"].removesuffix("_call"), as_text(item.get("container_id")) or at)
        for at, item in enumerate(items)
        if item["type"].endswith("_call")
        and as_object(item.get("action")).get("type") not in ("open_page", "find", "find_in_page")
    }
    return dict(Counter(sorted(kind for kind, _ in charged)))


def _usage(usage: dict[str, Any], uses: dict[str, int]) -> Usage | None:
    sent, got = as_count(usage.get("input_tokens")) or 0, as_count(usage.get("output_tokens")) or 0
    if not (sent or got):
        return None
    details = as_object(usage.get("input_tokens_details"))
    return Usage(
        prompt_tokens=sent,
        completion_tokens=got,
        total_tokens=sent + got,
        reasoning_tokens=as_count(as_object(usage.get("output_tokens_details")).get("reasoning_tokens")),
        cached_tokens=as_count(details.get("cached_tokens")),
        cache_write_tokens=as_count(details.get("cache_write_tokens")),
        web_searches=uses.get("web_search"),
        tool_uses=uses or None,
    )
