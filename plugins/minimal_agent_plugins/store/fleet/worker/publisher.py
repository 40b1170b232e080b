"""Sends a session's events and status to the front ends, a frame at a time."""

from datetime import datetime

from minimal_agent import MinimalAgentError
from minimal_agent.bus import Event, MessageAdded, RunEnded, SessionHalted
from minimal_agent.live import Idle, QuestionClosed, QuestionOpened
from minimal_agent.session import Position, Session

from ..relay.exchange import Exchange, RelayState
from ..relay.frames import Frame, PositionedEvent
from ..relay.values import Status
from ..temporal.values import SessionRef


class SupersededError(MinimalAgentError):
    def __init__(self, ref: SessionRef) -> None:
        super().__init__(f"Session {ref.id} was taken over by another worker.")


class Publisher:
    def __init__(
        self, exchange: Exchange, ref: SessionRef, attempt: datetime, before: RelayState, afresh: bool
    ) -> None:
        self._exchange = exchange
        self._ref = ref
        self._attempt = attempt
        self._seq = before.seq
        self._draft_from = before.seq + 1
        self._status = before.status
        self._afresh = afresh
        self._events: list[PositionedEvent] = []
        self.taken: list[str] = []
        """The ids of mail that is safe in the journal."""

    def add(self, event: Event, at: Position) -> None:
        # To a front end, a turn that moves between workers never stopped. The rest is in the status.
        moving = isinstance(event, RunEnded) and event.status == "interrupted"
        if not (moving or isinstance(event, Idle | QuestionOpened | QuestionClosed | SessionHalted)):
            self._events.append(PositionedEvent(event, at))

    async def publish(self, session: Session, status: Status, *, running: bool = True) -> None:
        """If it fails, the next frame has all of this one."""
        events, taken, seq = self._events.copy(), self.taken.copy(), self._seq + 1
        if running and not (events or taken or self._afresh or status != self._status):
            return
        await session.flush()  # so that whoever hears of a message can read it
        if any(isinstance(e, MessageAdded | RunEnded) and not e.scope_id for e, _ in events):
            self._draft_from = seq
        if not await self._exchange.publish(
            self._ref,
            self._attempt,
            status,
            Frame(events, self._afresh),
            seq=seq,
            draft_from=self._draft_from,
            taken=taken,
            running=running,
            durable=not running or status.questions != self._status.questions,
        ):
            raise SupersededError(self._ref)
        del self._events[: len(events)], self.taken[: len(taken)]
        self._seq, self._status, self._afresh = seq, status, False
