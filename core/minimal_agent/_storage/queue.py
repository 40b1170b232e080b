"""The inbox's records, folded: what waits, and what the unfinished turn has taken."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import define, frozen

from .._values.events import Event
from .._values.messages import Message, Role
from .state import State

Origin = Literal["agent", "hook", "cron", "user", "system"]
"""Least trusted first. "system" is the framework's own note of a change."""
ORIGINS: tuple[Origin, ...] = ("agent", "hook", "cron", "user", "system")


@frozen
class Queued:
    """A message in the inbox."""

    id: str
    message: Message
    origin: Origin
    wake: bool
    """If not, it is a note for the next turn."""
    about: Mapping[str, Any]
    """What its sender attached, for plugins. The model does not see it."""


@define
class QueueChanged(Event):
    """The inbox changed."""

    type = "queue"
    recorded = False
    op: str
    """"post", "cancel", or "take" as it enters the transcript."""
    item: Queued


class Queue(State):
    name = "inbox"
    rewinds = False

    def reset(self) -> None:
        self.waiting: dict[str, Queued] = {}
        self.seen: set[str] = set()
        self.taken: list[tuple[int, Queued]] = []
        """What the unfinished turn has taken, each with its line in the transcript."""
        self.ended: tuple[int, list[tuple[int, Queued]]] = 0, []
        """The transcript's length when the last turn ended, and what that turn took."""

    def apply(self, data: Mapping[str, Any]) -> None:
        match data["op"]:
            case "post":
                message = Message.model_validate(data["message"])
                self.waiting[data["id"]] = Queued(
                    data["id"], message, data["origin"], data["wake"], data.get("about", {})
                )
                self.seen.add(data["id"])
            case "cancel":
                self.waiting.pop(data["id"], None)
            case "take":
                self.taken.append((data["line"], self.waiting.pop(data["id"])))
            case "begin":  # the turn's message was never queued, and is only in the transcript
                item = Queued(data["id"], Message(role=Role.USER, content=""), "user", True, data["about"])
                self.taken.append((data["line"], item))
            case "return":
                self.waiting = {
                    item.id: item
                    for line, item in self.taken
                    if line >= data["line"] and item.id in self.seen
                } | self.waiting
                self.taken = [(line, item) for line, item in self.taken if line < data["line"]]
            case "done":
                self.ended, self.taken = (data.get("line", 0), self.taken), []
            case "reopen":
                self.ended, self.taken = (0, []), self.ended[1] + self.taken
