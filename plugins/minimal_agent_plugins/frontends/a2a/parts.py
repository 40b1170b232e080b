"""A2A's parts as our content."""

import json
from base64 import b64encode
from collections.abc import Iterable

from a2a.types import Part
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict

from minimal_agent.llm import ContentPart


def text_of(parts: Iterable[Part], separator: str = "\n") -> str:
    return separator.join(map(_text, parts))


def _text(part: Part) -> str:
    if part.HasField("data"):
        return json.dumps(MessageToDict(part.data), ensure_ascii=False)
    return part.text if part.HasField("text") else f"[file: {part.url or part.filename or part.media_type}]"


def content_of(parts: Iterable[Part]) -> str | list[ContentPart]:
    # Not at the top: the client of remote agents works without the server.
    from minimal_agent_plugins.server.api import MEDIA_TYPES, Attachment, message_content

    words, files = [], []
    for part in parts:
        if part.HasField("text") or part.HasField("data"):
            words.append(part)
        elif part.raw and part.media_type.lower() in MEDIA_TYPES:
            data = b64encode(part.raw).decode()
            files.append(Attachment(data=data, mime_type=part.media_type, name=part.filename[-255:]).part())
        else:
            known = ", ".join(MEDIA_TYPES)
            raise ContentTypeNotSupportedError(f"Send a file as bytes, of one of these types: {known}.")
    return message_content(text_of(words), files)
