"""A2A's parts as our content."""

import json
from base64 import b64encode
from collections.abc import Iterable

from a2a.types import Part
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict

from minimal_agent.llm import ContentPart, TextPart

MAX_TEXT = 1_000_000
MAX_FILES = 10


def text_of(parts: Iterable[Part], separator: str = "\n") -> str:
    return separator.join(map(_text, parts))


def _text(part: Part) -> str:
    if part.HasField("data"):
        return json.dumps(MessageToDict(part.data), ensure_ascii=False)
    return part.text if part.HasField("text") else f"[file: {part.url or part.filename or part.media_type}]"


def content_of(parts: Iterable[Part]) -> str | list[ContentPart]:
    words: list[Part] = []
    files: list[ContentPart] = []
    for part in parts:
        if part.HasField("text") or part.HasField("data"):
            words.append(part)
        else:
            files.append(_file(part))
    text = text_of(words)
    if len(text) > MAX_TEXT or len(files) > MAX_FILES:
        raise InvalidParamsError(f"A message may have {MAX_TEXT:,} characters and {MAX_FILES} files.")
    if not text.strip():
        if not files:
            raise InvalidParamsError("The message is empty.")
        return files
    return [TextPart(text=text), *files] if files else text


def _file(part: Part) -> ContentPart:
    # Not at the top: the client of remote agents works without the server.
    from minimal_agent_plugins.server.api import MEDIA_TYPES, Attachment

    kind = part.media_type.lower()
    if not part.raw or kind not in MEDIA_TYPES:
        raise ContentTypeNotSupportedError(
            f"Send a file as bytes, of one of these types: {', '.join(MEDIA_TYPES)}."
        )
    return Attachment(data=b64encode(part.raw).decode(), mime_type=kind, name=part.filename[-255:]).part()
