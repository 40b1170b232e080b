"""Text files that go with a person's message, each as a part of its own."""

import json
import re

from minimal_agent import ConfigError, Message
from minimal_agent.llm import ContentPart, TextPart

from .fencing import fence, unfenced
from .text import sendable, shortened

MAX_CHARACTERS = 300_000
MAX_PREVIEW = 2_000
_HEADER = re.compile(r"\[The user attached (.+)\]\n")


def attachment(name: str, text: str) -> TextPart:
    return TextPart(text=f"[The user attached {name}]\n{text}")


def uploaded_text(name: str, data: bytes) -> TextPart:
    """An uploaded file, fenced, since whoever sends it may not have written it."""
    name = sendable(shortened(name, 255)) or "a file"
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ConfigError(f"{name} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{name} is not a text file.")
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"{name} is over the limit of {MAX_CHARACTERS:,} characters.")
    return attachment(name, fence(re.sub(r"\r\n?", "\n", text), "an attached file"))


def attached_name(part: ContentPart) -> str | None:
    """The file's name or path, if this part is an attached file's text."""
    header = _HEADER.match(part.text) if isinstance(part, TextPart) else None
    return header[1] if header else None


def typed_text(message: Message) -> str:
    """Without the files that went along."""
    if not isinstance(message.content, list):
        return message.text
    parts = (part for part in message.content if isinstance(part, TextPart))
    return "\n".join(part.text for part in parts if not attached_name(part))


def file_summary(part: ContentPart) -> dict[str, object] | None:
    """An attached file's `name`, its number of `lines`, its `start`, and whether that is `cut` short."""
    name = attached_name(part)
    if not (name and isinstance(part, TextPart)):
        return None
    text = unfenced(part.text.partition("\n")[2])
    lines = text.removesuffix("\n").count("\n") + 1
    return {"name": name, "lines": lines, "start": text[:MAX_PREVIEW], "cut": len(text) > MAX_PREVIEW}


def attached_files(message: Message) -> list[dict[str, object]]:
    parts = message.content if isinstance(message.content, list) else []
    return [summary for part in parts if (summary := file_summary(part))]
