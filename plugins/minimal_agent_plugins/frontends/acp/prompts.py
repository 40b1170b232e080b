"""An editor's prompt as the parts of a message."""

from base64 import b64decode
from collections.abc import Sequence

from acp import schema

from minimal_agent import ConfigError
from minimal_agent.cli import markdown_block
from minimal_agent.llm import ContentPart, TextPart
from minimal_agent_plugins.context.media.api import MAX_BYTES, as_part


def parts(blocks: Sequence[object]) -> list[ContentPart]:
    found = [_part(block) for block in blocks]
    return [part for part in found if not isinstance(part, TextPart) or part.text.strip()]


def _part(block: object) -> ContentPart:
    match block:
        case schema.TextContentBlock():
            return TextPart(text=block.text)
        case schema.ResourceContentBlock():
            return TextPart(text=f"[{block.name}]({block.uri})")
        case schema.ImageContentBlock():
            return _media(block.data, block.uri or "The image")
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
            return TextPart(text=f"{file.uri}\n{markdown_block(file.text)}")
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
            return _media(blob.blob, blob.uri)
    raise ConfigError("A prompt can hold text, images and resources, but no audio.")


def _media(encoded: str, name: str) -> ContentPart:
    try:
        data = b64decode(encoded)
    except ValueError:
        raise ConfigError(f"{name} is not valid base64.") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{name} is over the limit of {MAX_BYTES // 10**6} MB. Make a smaller copy.")
    return as_part(data, name)
