"""Sizes are bytes of text. `Gauge` turns them into a model's tokens."""

import json
from collections.abc import Sequence

from minimal_agent import Message, Role
from minimal_agent.llm import TextPart

FRAMING = 16
MEDIA = 4000


def text_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def calls_text(message: Message) -> str:
    calls = message.tool_calls or ()
    return "\n".join(f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in calls)


def size_of(message: Message) -> int:
    size = FRAMING * (1 + len(message.tool_calls or ())) + text_size(message.text + calls_text(message))
    if isinstance(message.content, list):
        size += MEDIA * sum(not isinstance(part, TextPart) for part in message.content)
    # Reasoning goes back only to a provider that asks for it.
    return size + (text_size(message.reasoning or "") + _tool_bytes(message) if message.opaque else 0)


def _tool_bytes(message: Message) -> int:
    """Of the vendor's own tools' uses and results, which go back with the message."""
    return int((message.opaque or {}).get("tool_bytes", 0))


def prompt_size(messages: Sequence[Message]) -> int:
    return size_of(messages[0]) if messages and messages[0].role is Role.SYSTEM else 0


def clip(text: str, limit: int) -> str:
    """Its two ends, in about `limit` bytes."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    head, tail = data[: limit * 2 // 3], data[len(data) - limit // 3 :]
    gap = f"[{len(data) - len(head) - len(tail):,} bytes left out to fit the context window]"
    return f"{head.decode(errors='ignore')}\n{gap}\n{tail.decode(errors='ignore')}".strip()


def clipped(message: Message, limit: int) -> Message:
    if size_of(message) <= limit + 100:
        return message
    text = clip(message.text, limit)
    if isinstance(message.content, list) and not all(isinstance(p, TextPart) for p in message.content):
        text += "\n[media left out to fit the context window]"
    return message.model_copy(update={"content": text, **({"opaque": None} if _tool_bytes(message) else {})})
