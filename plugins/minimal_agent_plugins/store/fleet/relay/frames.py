"""A worker's events, as data that a front end turns back into events."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import attrs

from minimal_agent.bus import Delta, Event, MessageAdded, QueueChanged
from minimal_agent.session import Position

from .values import dump, rebuild

_STAMPS = ("ts", "session_id", "scope_id", "run_id", "call_id")


class PositionedEvent(NamedTuple):
    event: Event
    at: Position
    """How long the session's log was when it happened."""

    def is_within(self, known: Position) -> bool:
        """Whether a reader who has that much of the log already has what it tells."""
        if self.event.scope_id:
            return False
        if isinstance(self.event, Delta):
            return self.at.messages < known.messages
        if isinstance(self.event, MessageAdded):
            return self.at.messages <= known.messages
        return isinstance(self.event, QueueChanged) and self.at.records <= known.records


class Frame(NamedTuple):
    events: list[PositionedEvent]
    afresh: bool = False
    """Whether what came before it was cut off."""

    def dump(self) -> bytes:
        events = [
            [event.type, at, [getattr(event, name) for name in _STAMPS], event.payload()]
            for event, at in self.events
        ]
        return dump([self.afresh, events])

    @classmethod
    def load(cls, data: bytes) -> "Frame":
        afresh, events = json.loads(data)
        return cls(
            [PositionedEvent(_event(kind, *rest), Position(*at)) for kind, at, *rest in events], afresh
        )


def _event(name: str, stamps: list[Any], payload: dict[str, Any]) -> Event:
    event: Event = rebuild(_class(name, tuple(payload)), payload)
    for stamp, value in zip(_STAMPS, stamps, strict=True):
        setattr(event, stamp, value)
    return event


@lru_cache(1024)
def _class(name: str, fields: tuple[str, ...]) -> type[Event]:
    for kind in _subclasses(Event):
        if vars(kind).get("type") == name and fields == tuple(f.name for f in attrs.fields(kind) if f.init):
            return kind
    # One that this process never imported, or has another version of.
    return attrs.make_class("Relayed", list(fields), bases=(Event,), class_body={"type": name})


def _subclasses(kind: type[Event]) -> Iterator[type[Event]]:
    # Newest first, since attrs leaves behind the class that it made a slotted one from.
    for each in reversed(kind.__subclasses__()):
        yield each
        yield from _subclasses(each)
