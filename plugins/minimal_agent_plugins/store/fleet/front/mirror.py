"""Keeps a front end's copy of a session level with its worker, and tells subscribers what changed."""

from collections.abc import Iterator

from minimal_agent import Session
from minimal_agent.bus import Delta, Event, MessageAdded, QueueChanged, RunEnded
from minimal_agent.live import Idle, QuestionClosed, QuestionOpened, TurnFailed
from minimal_agent.session import Position

from ..relay.exchange import Exchange, RelayState
from ..relay.values import Status
from ..temporal.values import SessionRef


class Mirror:
    def __init__(self, session: Session, ref: SessionRef, exchange: Exchange) -> None:
        self._session = session
        self._ref = ref
        self._exchange = exchange
        self._lines = len(session.history.lines)
        self._queued: set[str] = set()
        self._seq: int | None = None
        self.now = RelayState(None, False, False, Status(), 0, None, 0, {}, [])
        self.text: list[str] = []
        self.reasoning: list[str] = []

    @property
    def busy(self) -> bool:
        waking = any(item and item.wake for item in self._session.inbox.inbound.values())
        return (self.now.status.busy or waking) and not self.now.refusal

    def forget_position(self) -> None:
        """A database that restarted may have lost frames, and used their numbers again."""
        self._seq = None

    async def advance(self) -> list[Event] | None:
        """The events since the last time, or None if only a snapshot can tell them. One call at a time."""
        session, after = self._session, self._seq
        while True:
            now = await self._exchange.read(self._ref, self.now.mail, frames=True, after=after)
            # No further than the frames tell of, or a message would be in a snapshot and an event too.
            framed = now.running or (after is not None and now.seq != after)
            ahead = await session.read_ahead(now.status.sizes if framed else None)
            if framed or not ahead:
                break
            again = await self._exchange.read(self._ref, now.mail)
            if not again.running and again.seq == now.seq:
                break
        history, transcript = session.history, session.view.transcript
        known, shown = history.position, list(transcript)
        was_busy, before = self.busy, self.now
        whole = after == now.seq - len(now.frames) and known.messages == self._lines
        session.follow(ahead)
        self.now, self._seq, self._lines = now, now.seq, len(history.lines)
        session.inbox.inbound = {item.id: item for each in now.mail.values() for item in each.items} | {
            each.subject: None for each in now.mail.values() if each.kind in ("withdraw", "cancel")
        }
        if not whole:
            self._forget_draft()
        events = list(self._events(known))
        added = sum(isinstance(each, MessageAdded) and not each.scope_id for each in events)
        grew = len(transcript) == len(shown) + added and transcript[: len(shown)][-1:] == shown[-1:]
        events += self._changes(before, was_busy)
        self._queued = {item.id for item in session.inbox.waiting}
        return events if whole and grew and not any(frame.afresh for frame in now.frames) else None

    def _events(self, known: Position) -> Iterator[Event]:
        for frame in self.now.frames:
            if frame.afresh:
                self._forget_draft()
            for placed in frame.events:
                event = placed.event
                if placed.is_within(known):
                    continue
                if isinstance(event, QueueChanged) and not event.scope_id:
                    if event.op == "post" and event.item.id in self._queued:
                        continue  # it was told of as mail
                    self._queued.add(event.item.id)
                elif not event.scope_id:
                    self._draft(event)
                yield event

    def _draft(self, event: Event) -> None:
        if isinstance(event, Delta) and not event.chunk.void:
            self.text.append(event.chunk.text)
            self.reasoning.append(event.chunk.reasoning)
        elif isinstance(event, Delta | MessageAdded | RunEnded):
            self._forget_draft()

    def _forget_draft(self) -> None:
        self.text, self.reasoning = [], []

    def _changes(self, before: RelayState, was_busy: bool) -> Iterator[Event]:
        now = self.now
        for item in self._session.inbox.waiting:
            if item.id not in self._queued:
                yield QueueChanged("post", item)
        old, new = ({each.id: each for each in at.status.questions} for at in (before, now))
        yield from (QuestionClosed(id) for id in old if id not in new)
        yield from (QuestionOpened(question) for id, question in new.items() if id not in old)
        if now.refusal and now.refusals != before.refusals:
            yield TurnFailed(now.refusal)
        if was_busy and not self.busy:
            yield Idle()
