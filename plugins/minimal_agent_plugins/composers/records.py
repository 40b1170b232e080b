"""What composers leave on the record: deadlines in the journal, and fires and drops in the audit."""

import json
from collections.abc import Mapping
from typing import Any

from attrs import asdict, define

from minimal_agent.bus import Event
from minimal_agent.session import State

from ..hooks.api import HookEvent
from .engine import Outcome, Pending


@define
class ComposerFired(Event):
    type = "composer.fired"
    composer: str
    correlation_key: Any
    events: int


@define
class ComposerDropped(Event):
    type = "composer.dropped"
    composer: str
    correlation_key: Any
    events: int
    reason: str


def audit(outcome: Outcome) -> list[Event]:
    name, key, kept = outcome.composer, json.loads(outcome.key), len(outcome.pending.events)
    if outcome.what in ("armed", "disarmed"):
        return []
    if outcome.what != "fired":
        return [ComposerDropped(name, key, kept, outcome.what)]
    over = outcome.pending.seen - kept if outcome.op == "window" else 0
    return [*([ComposerDropped(name, key, over, "full")] if over else []), ComposerFired(name, key, kept)]


class Deadlines(State):
    name = "composers.deadline"
    rewinds = False  # a rewind would bring back one that has fired

    def reset(self) -> None:
        self.armed: dict[tuple[str, str], Pending] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self.armed.pop(place := (data["composer"], data["key"]), None)
        if "due" in data:
            self.armed[place] = Pending(data["due"], {0: HookEvent(**data["event"])}, 1)

    def keep(self, outcome: Outcome) -> bool:
        """False for a deadline that is not armed, as when another process has fired it."""
        if outcome.what == "armed":
            (event,) = outcome.pending.events.values()
            due = outcome.pending.due
            self.record(composer=outcome.composer, key=outcome.key, due=due, event=asdict(event))
            return True
        armed = self.armed.get((outcome.composer, outcome.key))
        if armed is None or (outcome.what == "fired" and armed.due != outcome.pending.due):
            return False
        self.record(composer=outcome.composer, key=outcome.key)
        return True
