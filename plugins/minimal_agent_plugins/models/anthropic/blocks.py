"""A message as content blocks."""

import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any
from zlib import crc32

from minimal_agent.llm import (
    BadRequestError,
    ContentPart,
    FileData,
    FilePart,
    ImagePart,
    Message,
    Role,
    TextPart,
    ToolCall,
)
from minimal_agent_plugins.models.chat_completions.api import (
    aliased_keys,
    as_list,
    call_alias,
    split_as,
    tool_alias,
    with_sources,
)

Block = dict[str, Any]

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,", re.IGNORECASE)
_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def checksum(reasoning: str) -> int:
    return crc32(reasoning.encode("utf-16", "surrogatepass"))


def is_thinking(block: Block) -> bool:
    return block.get("type") in ("thinking", "redacted_thinking")


def is_vendors(block: Block) -> bool:
    """Whether it is a use or a result of a tool that the vendor ran."""
    return str(block.get("type")).endswith(("_tool_use", "_tool_result"))


def layout_of(message: Message, owner: Mapping[str, str], *, thinks: bool = True) -> list[Block]:
    """Empty if it is another server's. Thinking that was edited is left out: its signature is broken."""
    opaque = message.opaque
    if not (opaque and owner.items() <= opaque.items()):
        return []
    layout = as_list(opaque.get("blocks"))
    if thinks and opaque.get("check") == checksum(message.reasoning or ""):
        return layout
    return [slot for slot in layout if not is_thinking(slot)] if "tool_bytes" in opaque else []


def blocks(message: Message, owner: Mapping[str, str], *, thinks: bool = True) -> list[Block]:
    """At least one, and no blank text: the API refuses both."""
    if message.role is Role.TOOL:
        result = {"type": "tool_result", "tool_use_id": call_alias(message.tool_call_id or "", _CALL_ID)}
        return [result | {"content": message.text} if message.text.strip() else result]
    if message.role is Role.ASSISTANT:
        made = _reply(message, layout_of(message, owner, thinks=thinks))
    elif isinstance(message.content, list):
        made = [_part(each) for each in message.content]
    else:
        made = [_text(message.text)]
    return [each for each in made if each["type"] != "text" or each["text"].strip()] or [_text("(empty)")]


def _reply(message: Message, layout: list[Block]) -> list[Block]:
    said = message.text if layout else with_sources(message)
    texts, calls = iter(split_as(said, layout, "text")), iter(message.tool_calls or ())
    thoughts = iter(split_as(message.reasoning or "", layout, "thinking"))
    made: list[Block] = []
    for slot in layout:
        match slot.get("type"):
            case "thinking":
                made.append(
                    {"type": "thinking", "thinking": next(thoughts, ""), "signature": slot.get("signature")}
                )
            case "redacted_thinking":
                made.append(slot)
            case "text":
                text = next(texts, "")
                made.append(_text(text) | (_only(slot, "citations") if len(text) == slot.get("size") else {}))
            case "tool_use" if call := next(calls, None):
                made.append(_call(call) | _only(slot, "caller"))
            case _ if is_vendors(slot):
                made.append(slot)
    made += [*map(_text, texts), *map(_call, calls)]
    while made and (is_thinking(made[-1]) or (made[-1]["type"] == "text" and not made[-1]["text"].strip())):
        made.pop()  # a turn may not end in thinking
    return made


def _only(slot: Block, name: str) -> Block:
    return {name: slot[name]} if name in slot else {}


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _call(call: ToolCall) -> Block:
    return {
        "type": "tool_use",
        "id": call_alias(call.id, _CALL_ID),
        "name": tool_alias(call.name),
        "input": aliased_keys(call.arguments),
    }


def _part(part: ContentPart) -> Block:
    if isinstance(part, TextPart):
        return _text(part.text)
    if isinstance(part, ImagePart):
        return {"type": "image", "source": _image(part.image_url.url)}
    if isinstance(part, FilePart):
        title = {"title": part.file.filename} if part.file.filename else {}
        return {"type": "document", "source": _document(part.file), **title}
    raise BadRequestError("The Messages API takes no audio. Send a transcript, or use another model.")


def _image(url: str) -> Block:
    if not (inline := _DATA_URL.match(url)):
        return {"type": "url", "url": url}
    if (kind := inline[1].lower().replace("/jpg", "/jpeg")) not in _IMAGES:
        raise BadRequestError(
            f"The Messages API takes no {kind[:50]!r} image. Convert it to JPEG, PNG, GIF or WebP."
        )
    return {"type": "base64", "media_type": kind, "data": url[inline.end() :]}


def _document(file: FileData) -> Block:
    if not file.file_data:
        return {"type": "file", "file_id": file.file_id}
    inline = _DATA_URL.match(file.file_data)
    data = file.file_data[inline.end() if inline else 0 :]
    if data.startswith("JVBER") or (inline and inline[1].lower() == "application/pdf"):  # "%PDF" in base64
        return {"type": "base64", "media_type": "application/pdf", "data": data}
    try:
        return {"type": "text", "media_type": "text/plain", "data": b64decode(data).decode("utf-8-sig")}
    except ValueError:
        raise BadRequestError(
            f"The Messages API takes only PDF and UTF-8 text files. Convert {file.filename or 'the file'}."
        ) from None
