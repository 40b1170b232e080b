"""A LangChain message's content as a tool's result."""

import json
from base64 import b64decode
from typing import Any

from minimal_agent.llm import FilePart, ImagePart

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def result_of(content: str | list[Any]) -> Any:
    """Text, or a list of text and media."""
    if isinstance(content, str) or all(isinstance(each, str) for each in content):
        return content  # a list of strings is the tool's own value, not blocks
    parts = [_part(block) for block in content]
    texts = [each for each in parts if isinstance(each, str)]
    return "\n".join(texts) if len(texts) == len(parts) else parts


def _part(block: str | dict[str, Any]) -> str | ImagePart | FilePart:
    if isinstance(block, str):
        return block
    if block["type"] == "text" and isinstance(block.get("text"), str):
        return str(block["text"])
    media_type, data = _inline(block)
    if not data:
        # An address stays text, so that no vendor fetches it unasked.
        return json.dumps(block, ensure_ascii=False, default=str)
    try:
        raw = b64decode("".join(data.split()), validate=True)
    except ValueError:
        return f"<{media_type} that is not valid base64>"
    if media_type in _IMAGES:
        return ImagePart.from_bytes(raw, media_type)
    if media_type == "application/pdf":
        name = block.get("filename") or "result.pdf"
        return FilePart.model_validate(
            {"file": {"file_data": f"data:{media_type};base64,{data}", "filename": name}}
        )
    if media_type.startswith("text/"):
        return raw.decode(errors="replace")
    return f"<{media_type}, {len(raw)} bytes>"


def _inline(block: dict[str, Any]) -> tuple[str, str]:
    """The type and base64 of the media in a block of LangChain's, Anthropic's or OpenAI's form."""
    match block:
        case {"mime_type": str(kind), "base64": str(data)} | {"mime_type": str(kind), "data": str(data)}:
            return kind, data
        case {"source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            return kind, data
        case (
            {"image_url": {"url": str(url)} | str(url)}
            | {"file": {"file_data": str(url)}}
            | {"url": str(url)}
        ) if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return kind, data
    return "", ""
