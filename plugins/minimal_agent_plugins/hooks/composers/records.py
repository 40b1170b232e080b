"""What composers leave on the record: what is pending in the journal, and fires and drops in the audit."""

import json
from collections.abc import Mapping
from typing import Any

from attrs import define, evolve

from minimal_agent import SessionView
from minimal_agent.bus import Event
from minimal_agent.session import State
from minimal_agent_plugins.hooks.api import HookEvent

from .config import Composer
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
    if outcome.what == "disarmed":
        return []
    if outcome.what != "fired":
        return [ComposerDropped(name, key, kept, outcome.what)]
    over = outcome.pending.seen - kept if outcome.op == "window" else 0
    fired = ComposerFired(name, key, kept)
    return [ComposerDropped(name, key, over, "full"), fired] if over else [fired]


@define
class StoredKey:
    op: str
    shape: str
    pending: Pending

    def copy(self) -> Pending:
        return evolve(self.pending, events=dict(self.pending.events))


class PendingKeys(State):
    """Each composer's pending keys. A record holds only what changed, so an event is written once."""

    name = "composers.pending"
    rewinds = False  # a rewind would bring back what has fired

    def reset(self) -> None:
        self.keys: dict[tuple[str, str], StoredKey] = {}
        self.version = object()
        """Another after each record, whichever process wrote it."""

    def apply(self, data: Mapping[str, Any]) -> None:
        place, self.version = (data["composer"], data["key"]), object()
        if "due" not in data:
            self.keys.pop(place, None)
            return
        if "op" in data:
            self.keys.pop(place, None)
            self.keys[place] = StoredKey(data["op"], data["shape"], Pending(0))
        pending = self.keys[place].pending
        pending.due, pending.seen = data["due"], data["seen"]
        pending.events.update({slot: HookEvent(**event) for slot, event in data["events"]})
        for slot in data.get("gone", ()):
            del pending.events[slot]

    def end(self, name: str, key: str) -> None:
        if (name, key) in self.keys:
            self.record(composer=name, key=key)

    def keep(self, composer: Composer, key: str, now: Pending, session: SessionView) -> None:
        rule = composer.rule
        kept = self.keys.get((rule.name, key))
        before = {slot: event.id for slot, event in kept.pending.events.items()} if kept else {}
        data: dict[str, Any] = {} if kept else {"op": rule.op, "shape": composer.shape}
        if gone := sorted(before.keys() - now.events.keys()):
            data["gone"] = gone
        new = [
            [slot, each.stored(session)] for slot, each in now.events.items() if before.get(slot) != each.id
        ]
        self.record(composer=rule.name, key=key, due=now.due, seen=now.seen, events=new, **data)
