"""Making the journaled changes to a request."""

from collections import defaultdict
from typing import ClassVar

from minimal_agent import Message, SessionView
from minimal_agent.llm import ContentPart, FilePart, ImagePart, TextPart
from minimal_agent_plugins.context.media.api import with_url

from .changes import Change, Changes
from .items import Slot, items_of

CLIPPED_LENGTH = 2000
_CAUSES = {
    "damaged": "its data is damaged",
    "rejected": "the model's provider rejected it",
    "crowded": "the request was too large",
}


class Mender:
    """The projection that makes the session's changes, and the messages that they were last made to."""

    name = "recovery"
    protective = sees_system = True
    needs_copy = False
    lifetime: ClassVar[str] = "session"

    def __init__(self, changes: Changes, session: SessionView) -> None:
        self.changes, self._session = changes, session
        self.given: list[Message] = []
        self._made: dict[int, tuple[Message, dict[Slot, Change], Message]] = {}
        """By the id of the given message, so that its changed form is encoded and recorded once."""

    async def project(self, messages: list[Message]) -> list[Message]:
        self.given = messages
        if not self.changes.by_place:
            return messages
        wanted: dict[int, dict[Slot, Change]] = defaultdict(dict)
        for item in items_of(messages, self._session.transcript):
            if change := self.changes.by_place.get((item.line, item.slot)):
                wanted[item.index_sent][item.slot_sent] = change
        sent, before, self._made = messages.copy(), self._made, {}
        for index, changes in wanted.items():
            message = messages[index]
            made = before.get(id(message))
            if made is None or made[1] != changes:
                made = message, changes, _changed(message, changes)
            self._made[id(message)], sent[index] = made, made[2]
        return sent


def cleaned(text: str) -> str:
    """With no NUL, and not blank."""
    return text.replace("\0", "\N{SYMBOL FOR NULL}") if text.strip() else "(empty)"


def _changed(message: Message, changes: dict[Slot, Change]) -> Message:
    update: dict[str, object] = {}
    if "reasoning" in changes:
        update |= {"opaque": None, "reasoning": None}
    if "text" in changes:
        update["content"] = _text(message.text, changes["text"])
    elif isinstance(message.content, list):
        parts = enumerate(message.content)
        update["content"] = [_part(part, changes[slot]) if slot in changes else part for slot, part in parts]
    return message.model_copy(update=update)


def _text(text: str, change: Change) -> str:
    if change.action in ("rejected", "crowded"):
        return f"[A text was left out here, because {_CAUSES[change.action]}.]"
    if change.action == "clip":
        half = CLIPPED_LENGTH // 2
        gap = f"[{len(text) - 2 * half:,} characters were left out, because the request was too large.]"
        text = f"{text[:half]}\n{gap}\n{text[-half:]}"
    return cleaned(text)


def _part(part: ContentPart, change: Change) -> ContentPart:
    if isinstance(part, TextPart):
        return TextPart(text=_text(part.text, change))
    if change.url:
        return with_url(part, change.url)
    what = "An image" if isinstance(part, ImagePart) else "A file" if isinstance(part, FilePart) else "Audio"
    return TextPart(text=f"[{what} was left out here, because {_CAUSES[change.action]}.]")
