"""A message as items of the request's `input`."""

import re
from collections.abc import Mapping
from typing import Any

from minimal_agent.llm import (
    BadRequestError,
    ContentPart,
    FilePart,
    ImagePart,
    Message,
    Role,
    TextPart,
    ToolCall,
)
from minimal_agent_plugins.models.chat_completions.api import (
    as_list,
    call_alias,
    dump,
    split_as,
    tool_alias,
    with_sources,
)

Item = dict[str, Any]

_CALL_ID = re.compile(r"[!-~]{1,64}")


def is_vendors(item: Item) -> bool:
    """Whether it is the work of a tool that the vendor ran. A call that awaits our result has a `call_id`."""
    return str(item.get("type")).endswith(("_call", "_output", "_list_tools")) and (
        item.get("execution") == "server" or not (item.get("call_id") or item["type"] == "function_call")
    )


def items(message: Message, owner: Mapping[str, str]) -> list[Item]:
    if message.role is Role.TOOL:
        call_id = call_alias(message.tool_call_id or "", _CALL_ID)
        return [{"type": "function_call_output", "call_id": call_id, "output": message.text}]
    if message.role is Role.ASSISTANT:
        opaque = message.opaque or {}
        return _reply(message, as_list(opaque.get("items")) if owner.items() <= opaque.items() else [])
    content = [_part(each) for each in message.content] if isinstance(message.content, list) else message.text
    return [{"type": "message", "role": message.role.value, "content": content}]


def _reply(message: Message, layout: list[Item]) -> list[Item]:
    """The items in the order in which they came, filled from the message, which may have been redacted."""
    said = message.text if layout else with_sources(message)
    texts, calls = iter(split_as(said, layout, "message")), iter(message.tool_calls or ())
    plain, made = message.reasoning, list[Item]()
    for slot in layout:
        kept = {name: value for name, value in slot.items() if name not in ("size", "annotations")}
        if is_vendors(slot):
            made.append(slot)
        elif slot.get("type") == "message" and (text := next(texts, "")):
            annotations = slot.get("annotations", []) if len(text) == slot.get("size") else []
            content = [{"type": "output_text", "text": text, "annotations": annotations}]
            made.append({**kept, "role": "assistant", "status": "completed", "content": content})
        elif slot.get("type") == "function_call" and (call := next(calls, None)):
            made.append(kept | _call(call))
        elif slot.get("encrypted_content"):
            made.append({**kept, "summary": []})
        elif slot.get("type") == "reasoning" and plain:
            made.append({**kept, "summary": [], "content": [{"type": "reasoning_text", "text": plain}]})
            plain = None
    while made and made[-1]["type"] == "reasoning":
        made.pop()  # the API refuses reasoning without the item that followed it
    made += [{"type": "message", "role": "assistant", "content": text} for text in texts if text]
    made += map(_call, calls)
    return made or [{"type": "message", "role": "assistant", "content": ""}]


def _call(call: ToolCall) -> Item:
    return {
        "type": "function_call",
        "call_id": call_alias(call.id, _CALL_ID),
        "name": tool_alias(call.name),
        "arguments": dump(call.arguments).decode(),
    }


def _part(part: ContentPart) -> Item:
    if isinstance(part, TextPart):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, ImagePart):
        return {
            "type": "input_image",
            "image_url": part.image_url.url,
            "detail": part.image_url.detail or "auto",
        }
    if isinstance(part, FilePart):
        return {"type": "input_file", **part.file.model_dump(exclude_none=True)}
    raise BadRequestError(
        'The Responses API takes no audio. Set api = "chat" for this model, or send a transcript.'
    )
