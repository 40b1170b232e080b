"""From data to a reference, `blob:TYPE,KEY`, and back."""

from minimal_agent import Message
from minimal_agent.agent import TurnStep
from minimal_agent.llm import ContentPart, TextPart
from minimal_agent.plugins import catch_up, off_loop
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
        return await _with_data(part, self._blobs) or part


async def _with_data(part: ContentPart, blobs: Blobs) -> ContentPart | None:
    """The part with its data in place of any reference. None if that data is lost."""
    if not (url_of(part) or "").startswith("blob:"):
        return part
    media = await load_media(part, blobs)
    return with_url(part, await off_loop(data_url, *media)) if media else None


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
    protective = sees_system = True
    needs_copy = False

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._given: list[Message] = []
        self._inlined: dict[int, tuple[Message, Message]] = {}
        """By its index: each message that has parts, and what is sent for it."""

    async def project(self, messages: list[Message]) -> list[Message]:
        """The messages, with their media inline."""
        # Taken out meanwhile, since a side call may pass here while this one reads a blob.
        given, before, self._given = self._given, self._inlined, []
        same = catch_up(given, messages)
        inlined, moved = {}, {}
        for index, pair in before.items():
            if index < same:
                inlined[index] = pair
            else:
                moved[id(pair[0])] = pair
        for index, each in enumerate(messages[same:], same):
            if isinstance(each.content, list):
                inlined[index] = moved.get(id(each)) or (each, await self._whole(each))
        self._given, self._inlined = given, inlined
        sent = messages.copy() if inlined else messages
        for index, (_, whole) in inlined.items():
            sent[index] = whole
        return sent

    async def _whole(self, message: Message) -> Message:
        if not isinstance(message.content, list):
            return message
        parts = [await self._part(part) for part in message.content]
        return message if parts == message.content else message.model_copy(update={"content": parts})

    async def _part(self, part: ContentPart) -> ContentPart:
        if whole := await _with_data(part, self._blobs):
            return whole
        kind = (url_of(part) or "").removeprefix("blob:").rpartition(",")[0]
        return TextPart(text=f"[A stored {kind} is missing.]")
