"""Images, sound and files, which the transcript holds inline or as references."""

import binascii
import hashlib
import mimetypes
from base64 import b64decode, b64encode

from attrs import Factory, define, frozen

from minimal_agent import Message
from minimal_agent.audit import Source
from minimal_agent.llm import AudioPart, ContentPart, ImagePart, TextPart


@frozen
class Media:
    part: ContentPart
    type: str
    data: bytes

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{b64encode(self.data).decode()}"


@define
class MediaFiles:
    """Loads the media of one export, and collects those that it refers to by path."""

    _source: Source
    folder: str | None
    _warnings: list[str]
    files: dict[str, bytes] = Factory(dict)

    def parts(self, message: Message) -> list[ContentPart | Media]:
        """What is not text or `Media` is a link, or a file's id at a provider."""
        if not isinstance(message.content, list):
            return [TextPart(text=message.text)]
        return [self._load(part) for part in message.content]

    def path_of(self, media: Media) -> str:
        suffix = mimetypes.guess_extension(media.type) or _SUFFIXES.get(media.type, ".bin")
        name = hashlib.sha256(media.data).hexdigest()[:16] + suffix
        path = f"{self.folder}/{name}" if self.folder else name
        self.files[path] = media.data
        return path

    def _load(self, part: ContentPart) -> ContentPart | Media:
        address = address_of(part)
        if not address.startswith(("blob:", "data:")):
            return part
        head, _, body = address[5:].rpartition(",")
        try:
            data = self._source.blob(body) if address.startswith("blob:") else b64decode(body)
        except (binascii.Error, ValueError):
            data = None
        kind = head.partition(";")[0]
        if data:
            return Media(part, kind, data)
        self._warnings.append(f"a stored {kind} is missing or was changed")
        return TextPart(text=f"[A stored {kind} is missing.]")


_SUFFIXES = {"image/webp": ".webp", "audio/wav": ".wav", "audio/mp3": ".mp3"}


def address_of(part: ContentPart) -> str:
    if isinstance(part, TextPart):
        return ""
    if isinstance(part, ImagePart):
        return part.image_url.url
    if isinstance(part, AudioPart):
        return f"data:audio/{part.input_audio.format};base64,{part.input_audio.data}"
    return part.file.file_data or part.file.file_id or ""
