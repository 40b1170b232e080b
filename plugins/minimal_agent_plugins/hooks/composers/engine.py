"""The eight ops. Nothing here reads a clock or writes anything: it is told the time, and returns outcomes."""

import json
import math
from collections.abc import Mapping
from typing import Any

from attrs import define, field, frozen

from minimal_agent_plugins.hooks.api import HookEvent, stable_id

from .config import MAX_EVENTS, MAX_KEYS, PREFIX, Composer

TIMED = ("window", "debounce", "deadline")
"""The ops that fire when their time is up. The others give up then."""


@define
class Pending:
    due: float
    events: dict[int, HookEvent] = field(factory=dict)
    """By input for `all`, otherwise by arrival."""
    seen: int = 0


@frozen
class Outcome:
    what: str
    """"fired", "disarmed", or the reason for a drop."""
    composer: str
    op: str
    key: str
    """As JSON, so that any value can be one."""
    pending: Pending

    def event(self) -> HookEvent:
        events = [event for _, event in sorted(self.pending.events.items())]
        inputs = [{**event.fields, "event": event.name} for event in events]
        scheduled = all(event.origin == "cron" for event in events)
        fields = {"inputs": inputs, "correlation_key": json.loads(self.key)}
        paced = all(event.paced or event.origin == "cron" for event in events)
        # The same inputs give the same id, so a fire that a crash makes happen again sets nothing off.
        id = stable_id(self.composer, self.key, [event.id for event in events])
        outside = tuple(fields) if any(event.outside for event in events) else ()
        return HookEvent(PREFIX + self.composer, fields, "cron" if scheduled else "hook", paced, id, outside)


class Engine:
    def __init__(self) -> None:
        self.composers: Mapping[str, Composer] = {}
        self.wake_at = math.inf
        """Nothing is due before this."""
        self.touched: dict[tuple[str, str], None] = {}
        """The composers and keys that may have changed, in order. Its reader clears it."""
        self._keys: dict[str, dict[str, Pending]] = {}
        self._listening: dict[str, list[Composer]] = {}

    def configure(self, composers: Mapping[str, Composer]) -> None:
        """Start afresh."""
        self.composers, self._listening, self.wake_at = composers, {}, math.inf
        self._keys = {name: {} for name in composers}
        for each in composers.values():
            for event in {matcher.on for matcher in each.matchers}:
                self._listening.setdefault(event, []).append(each)

    def restore(self, name: str, key: str, op: str, shape: str, pending: Pending) -> list[Outcome]:
        """Take up what the journal has, unless its composer has changed or gone."""
        if name not in self.composers or self.composers[name].shape != shape:
            self.touched[name, key] = None
            return [Outcome("pruned", name, op, key, pending)]
        self._keys[name][key] = pending
        self.wake_at = min(self.wake_at, pending.due)
        return []

    def pending(self, name: str, key: str) -> Pending | None:
        return self._keys.get(name, {}).get(key)

    def advance(self, now: float) -> list[Outcome]:
        if now < self.wake_at:
            return []
        timers = sorted(
            (each.due, name, key) for name, keys in self._keys.items() for key, each in keys.items()
        )
        self.wake_at = next((due for due, _, _ in timers if due > now), math.inf)
        over = [(self.composers[name], key) for due, name, key in timers if due <= now]
        return [self._end("fired" if each.rule.op in TIMED else "expired", each, key) for each, key in over]

    def feed(self, event: HookEvent, now: float) -> list[Outcome]:
        # Timers first, so that no stream of events can hold one up or join a key whose time is over.
        outcomes = self.advance(now)
        for composer in self._listening.get(event.name, ()):
            outcomes += self._offer(composer, event, now)
        return outcomes

    def _offer(self, composer: Composer, event: HookEvent, now: float) -> list[Outcome]:
        rule, keys = composer.rule, self._keys[composer.rule.name]
        matched = [number for number, matches in enumerate(composer.inputs) if matches(event)]
        ends = composer.until is not None and composer.until(event)
        if not (matched or ends):
            return []
        key, outcomes = _key(rule.correlate_by, event), []

        def alone(what: str) -> Outcome:
            return Outcome(what, rule.name, rule.op, key, Pending(now + rule.ttl, {0: event}, 1))

        if ends and key in keys:
            outcomes.append(self._end("disarmed", composer, key))
        if not matched or (rule.op == "deadline" and key in keys):
            return outcomes
        if rule.op == "any":
            return [alone("fired")]
        if rule.op == "correlate_by" and key == "null":
            return [alone("no_key")]
        if rule.op == "seq" and (keys[key].seen if key in keys else 0) not in matched:
            return []
        pending = keys.get(key) or Pending(now + rule.ttl)
        if event.id and any(each.id == event.id for each in pending.events.values()):
            return outcomes
        self.touched[rule.name, key] = None
        complete = _take(composer, pending, event, matched, now)
        if complete:
            keys[key] = pending
            return [self._end("fired", composer, key)]
        if key not in keys:
            if len(keys) >= (rule.capacity or MAX_KEYS):
                if rule.drop == "newest":
                    return [alone("capacity")]
                outcomes.append(self._end("capacity", composer, next(iter(keys))))
            keys[key] = pending
            self.wake_at = min(self.wake_at, pending.due)
        return outcomes

    def _end(self, what: str, composer: Composer, key: str) -> Outcome:
        rule = composer.rule
        self.touched[rule.name, key] = None
        return Outcome(what, rule.name, rule.op, key, self._keys[rule.name].pop(key))


def _take(composer: Composer, pending: Pending, event: HookEvent, matched: list[int], now: float) -> bool:
    """Add an event to its key, and say whether that completes it."""
    rule, events = composer.rule, pending.events
    pending.seen += 1
    if rule.op in ("all", "correlate_by"):
        events.update(dict.fromkeys(matched, event))
        return len(events) == len(composer.inputs)
    if rule.op == "debounce":
        pending.due, events[0] = now + rule.ttl, event
        return False
    events[pending.seen] = event
    if len(events) > MAX_EVENTS:
        del events[pending.seen - MAX_EVENTS if rule.drop == "oldest" else pending.seen]
    return pending.seen == (len(composer.inputs) if rule.op == "seq" else rule.count)


def _key(path: str | None, event: HookEvent) -> str:
    if path is None:
        return "null"
    value: Any = event.fields
    if event.name.startswith(PREFIX):
        path = "correlation_key"
    for step in path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return json.dumps(value, sort_keys=True)
