"""What a server sends, as text and media for the model."""

import json
from base64 import b64decode
from collections.abc import Iterable
from typing import Any

import mcp_types as types
from attrs import Factory, define

from minimal_agent import ConfigError
from minimal_agent.llm import ContentPart
from minimal_agent_plugins.context.media.api import as_part, media_type

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE_CHARS = 5_000_000


@define
class Content:
    text: str = ""
    parts: list[ContentPart] = Factory(list)

    @classmethod
    def of(cls, blocks: Iterable[Any]) -> "Content":
        content = cls()
        content.text = "\n".join([content._take(block) for block in blocks])
        return content

    @classmethod
    def of_result(cls, result: types.CallToolResult) -> "Content":
        """Its structured content follows the text, unless the text is a copy of it."""
        content, data = cls.of(result.content), result.structured_content
        texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
        if data is not None and not _is_copy(texts, data):
            content.text += ("\n" if content.text else "") + json.dumps(data, ensure_ascii=False)
        return content

    def _take(self, block: Any) -> str:
        if isinstance(block, types.EmbeddedResource):
            return f"{block.resource.uri}:\n{self._take(block.resource)}"
        if isinstance(block, types.TextContent | types.TextResourceContents):
            return block.text
        if isinstance(block, types.ResourceLink):
            return f"Resource {block.uri}: {block.description or block.name}"
        data = block.blob if isinstance(block, types.BlobResourceContents) else block.data
        try:
            raw = b64decode(data)
        except ValueError:
            return "[Data that is not base64, not shown.]"
        # By content: a provider would refuse a mislabelled image in every later request.
        if media_type(raw) in IMAGES and len(data) <= MAX_IMAGE_CHARS:
            try:
                self.parts.append(as_part(raw, "image"))
            except ConfigError:
                return "[An image that cannot be read, not shown.]"
            return "[An image follows.]"
        if (block.mime_type or "").startswith("text/"):
            return raw.decode(errors="replace")
        return f"[{block.mime_type or 'Binary data'}, about {len(data) * 3 // 4} bytes, not shown.]"


def _is_copy(texts: list[str], data: object) -> bool:
    values = [_parsed(text) for text in texts]
    copies = [*texts, *values, texts, values] if texts else []
    # The Python SDK wraps what is not an object in "result", and sends a list as one text for each item.
    return any(data in (copy, {"result": copy}) for copy in copies)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
