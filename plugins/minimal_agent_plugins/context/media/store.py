"""From data to a reference, `blob:TYPE,KEY`, and back."""

from minimal_agent import Message
from minimal_agent.agent import TurnStep
from minimal_agent.llm import ContentPart, TextPart
from minimal_agent.plugins import off_loop, shared_prefix
from minimal_agent.session import Blobs

from .parts import data_url, decoded, url_of, with_url


class KeepMedia(TurnStep):
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def keep_part(self, part: ContentPart) -> ContentPart:
        url = url_of(part) or ""
        if not (data := decoded(url)):
            return part
        return with_url(part, f"blob:{url[5 : url.index(';')]},{self._blobs.put(data)}")

    async def restore_part(self, part: ContentPart) -> ContentPart:
        media = await load_media(part, self._blobs) if (url_of(part) or "").startswith("blob:") else None
        return with_url(part, await off_loop(data_url, *media)) if media else part


async def load_media(part: ContentPart, blobs: Blobs) -> tuple[str, bytes] | None:
    """The type and data of an image or a file. None if it is a link, or its data is lost."""
    url = url_of(part) or ""
    if url.startswith("blob:"):
        kind, _, key = url.removeprefix("blob:").rpartition(",")
        data = await blobs.get(key)
    else:
        kind, data = url.removeprefix("data:").partition(";")[0], decoded(url)
    return (kind, data) if data else None


class SendMedia:
    """The projection that puts the data back in place of each reference."""

    name = "media"
    protective = True

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._given: list[Message] = []
        self._sent: list[Message] = []

    async def project(self, messages: list[Message]) -> list[Message]:
        """The messages, with their media inline."""
        given, sent = self._given, self._sent
        same = shared_prefix(given, messages)
        known = dict(zip(map(id, given[same:]), sent[same:], strict=True))
        sent = sent[:same]
        for each in messages[same:]:
            has_parts = isinstance(each.content, list)
            sent.append((known.get(id(each)) or await self._whole(each)) if has_parts else each)
        self._given, self._sent = messages.copy(), sent
        return sent.copy()

    async def _whole(self, message: Message) -> Message:
        if not isinstance(message.content, list):
            return message
        parts = [await self._part(part) for part in message.content]
        return message if parts == message.content else message.model_copy(update={"content": parts})

    async def _part(self, part: ContentPart) -> ContentPart:
        url = url_of(part) or ""
        if not url.startswith("blob:"):
            return part
        if loaded := await load_media(part, self._blobs):
            return with_url(part, await off_loop(data_url, *loaded))
        return TextPart(text=f"[A stored {url.removeprefix('blob:').rpartition(',')[0]} is missing.]")
