"""What a conversation is made of."""

from base64 import b64encode
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

# Arguments that are not a JSON object are kept as text under this key.
RAW_ARGUMENTS = "__raw__"


class Value(BaseModel):
    """Frozen, so that what was encoded or hashed once stays true."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Role(StrEnum):
    """Whom a message is from."""

    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class TextPart(Value):
    """Text in a message with several parts."""

    type: Literal["text"] = "text"
    text: str


class ImageUrl(Value):
    """An image's address, or its bytes as a `data:` URL."""

    url: str
    detail: str | None = None


class ImagePart(Value):
    """An image in a message."""

    type: Literal["image_url"] = "image_url"
    image_url: ImageUrl

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Self:
        """From an image file's content, and its type, such as `image/png`."""
        return cls(image_url=ImageUrl(url=f"data:{media_type};base64,{b64encode(data).decode()}"))

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        """From an image file, whose suffix gives its type."""
        suffix = Path(path).suffix.lower().removeprefix(".").replace("jpg", "jpeg")
        if suffix not in ("png", "jpeg", "gif", "webp"):
            raise ValueError(f"{Path(path).name} is not named as a PNG, JPEG, GIF or WebP image.")
        return cls.from_bytes(Path(path).read_bytes(), f"image/{suffix}")


class InputAudio(Value):
    """Sound as base64, with its format, such as `wav`."""

    data: str
    format: str


class AudioPart(Value):
    """Sound in a message."""

    type: Literal["input_audio"] = "input_audio"
    input_audio: InputAudio


class FileData(Value):
    """A file's bytes as a `data:` URL, or its id at the provider."""

    file_data: str | None = None
    filename: str | None = None
    file_id: str | None = None


class FilePart(Value):
    """A file in a message, such as a PDF."""

    type: Literal["file"] = "file"
    file: FileData


ContentPart = Annotated[TextPart | ImagePart | AudioPart | FilePart, Field(discriminator="type")]


class ToolCall(Value):
    """The model's request to run a tool."""

    id: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class Citation(Value):
    """A source that a reply cites. Its fields are strangers' text: check `url` before you link to it."""

    url: str | None = None
    title: str | None = None
    quote: str | None = None
    """The source's own words, if the vendor gives them."""
    start: int | None = None
    end: int | None = None
    """The span of its message's text that it belongs to, if the vendor says."""


class ProviderToolUse(Value):
    """One use of a tool that the vendor ran, such as a search."""

    name: str
    id: str = ""
    input: dict[str, Any] = Field(default_factory=dict)
    """In the vendor's own form."""
    error: str | None = None
    """Why it failed, in the vendor's words. None if no failure was reported."""

    @property
    def query(self) -> str | None:
        """What was searched for. Several queries are joined with semicolons."""
        asked = self.input.get("queries") or self.input.get("query")
        if isinstance(asked, list):
            return "; ".join(map(str, asked))
        return str(asked) if asked else None


class Message(Value):
    """One message of a conversation."""

    role: Role
    content: str | list[ContentPart] | None = None
    reasoning: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[ToolCall] | None = None
    opaque: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None, repr=False)
    """What a provider needs back unchanged, such as signed reasoning. It says whose it is, and no other
    gets it. If it holds the work of a vendor's own tools, its `tool_bytes` is the size of that.
    """
    citations: list[Citation] | None = Field(default=None, exclude_if=lambda value: value is None)
    provider_tool_uses: list[ProviderToolUse] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )

    @property
    def text(self) -> str:
        """The content without its media."""
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if isinstance(part, TextPart))
        return self.content or ""
