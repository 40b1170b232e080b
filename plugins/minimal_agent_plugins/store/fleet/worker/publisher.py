"""Sends a session's events and status to the front ends, a frame at a time."""

from datetime import datetime

from minimal_agent import MinimalAgentError
from minimal_agent.bus import Event, MessageAdded, RunEnded, SessionHalted
from minimal_agent.live import Idle, QuestionClosed, QuestionOpened
from minimal_agent.session import Position, Session

from ..postgres.database import CHANNEL, Database
from ..relay.exchange import RelayState
from ..relay.frames import Frame, PositionedEvent
from ..relay.values import Status, dump
from ..temporal.values import SessionRef

# No row comes back if a later attempt has the session. Mail that was taken goes in the same instant.
_PUBLISH = f"""
WITH mine AS (
    UPDATE live SET running = %(running)s, busy = %(busy)s, asked = %(asked)s, status = %(status)s,
        seq = %(seq)s, draft_from = %(draft_from)s, refusal = NULL
    WHERE session = %(key)s AND attempt = %(attempt)s RETURNING session
), taken AS (
    DELETE FROM mail USING mine WHERE mail.session = mine.session AND id = ANY (%(taken)s)
), added AS (
    INSERT INTO frames (session, seq, body) SELECT session, %(seq)s, %(frame)s FROM mine
    ON CONFLICT (session, seq) DO UPDATE SET body = excluded.body
)
SELECT pg_notify('{CHANNEL}', session::text),
    CASE WHEN NOT %(durable)s THEN set_config('synchronous_commit', 'off', true) END
FROM mine"""


class SupersededError(MinimalAgentError):
    def __init__(self, ref: SessionRef) -> None:
        super().__init__(f"Session {ref.id} was taken over by another worker.")


class Publisher:
    def __init__(
        self, database: Database, ref: SessionRef, attempt: datetime, before: RelayState, afresh: bool
    ) -> None:
        self._database = database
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
        if not await self._database.fetch(
            _PUBLISH,
            key=self._ref.key,
            attempt=self._attempt,
            status=dump(status),
            busy=status.busy,
            asked=[each.id for each in status.questions],
            frame=Frame(events, self._afresh).dump(),
            seq=seq,
            draft_from=self._draft_from,
            taken=taken,
            running=running,
            durable=not running or status.questions != self._status.questions,
        ):
            raise SupersededError(self._ref)
        del self._events[: len(events)], self.taken[: len(taken)]
        self._seq, self._status, self._afresh = seq, status, False
