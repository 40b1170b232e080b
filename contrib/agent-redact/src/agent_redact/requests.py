"""Keeping secrets out of what is sent."""

from weakref import WeakValueDictionary

from minimal_agent import Message
from minimal_agent.llm import BudgetGate, LimitReached, PlannedCall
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


class LastCheck(BudgetGate):
    """Settings can switch a projection off, and a tool's own model call passes none. Gates see both."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._last: list[Message] = []
        self._passed: WeakValueDictionary[int, Message] = WeakValueDictionary()

    async def reserve(self, call: PlannedCall) -> None:
        messages = list(call.request.messages)
        new = [m for m in messages[shared_prefix(self._last, messages) :] if id(m) not in self._passed]
        if new and await self._scrubber.clean(new) is not new:
            raise LimitReached(
                "The request holds a secret, so it was not sent. It did not pass the projection 'redact': "
                "the `projections` setting leaves that out, or the call is not a turn of this agent.",
                key="projections",
            )
        self._passed.update((id(message), message) for message in new)
        self._last = messages
