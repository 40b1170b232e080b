"""Keeping secrets out of what is sent."""

from minimal_agent import Message
from minimal_agent.plugins import shared_prefix

from .scrubber import Scrubber


class Redaction:
    """Each message is cleaned once and its copy is kept, so that it is also encoded once."""

    name = "redact"
    sees_system = True
    protective = True

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._given: list[Message] = []
        self._cleaned: list[Message] = []

    async def project(self, messages: list[Message]) -> list[Message]:
        given, cleaned = self._given, self._cleaned
        same = shared_prefix(given, messages)
        copies = dict(zip(map(id, given[same:]), cleaned[same:], strict=True))
        if new := [message for message in messages[same:] if id(message) not in copies]:
            copies.update(zip(map(id, new), await self._scrubber.clean(new), strict=True))
        self._given = list(messages)
        self._cleaned = [*cleaned[:same], *(copies[id(message)] for message in messages[same:])]
        return list(self._cleaned)
