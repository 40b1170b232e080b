"""Runs one session's composers on its events and on the clock."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from time import time

from attrs import evolve

from minimal_agent import LiveSession, SessionBusyError, SessionView
from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.llm import ModelRequest
from minimal_agent.session import Tasks

from ..hooks.api import Events, HookEvent
from .config import Definitions
from .engine import Engine, Outcome
from .records import Deadlines, audit

TICK_SECONDS = 1.0
"""No sleep is longer, so that a reload or a machine that was suspended is noticed."""
MAX_CASCADE = 10_000
MAX_UNWRITTEN = 100_000


class Preflight:
    lifetime = "process"

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions

    @asynccontextmanager
    async def running(self, host: object) -> AsyncIterator[None]:
        self._definitions.get()  # a front end does not start with a bad composer
        yield


class Composing(TurnStep):
    def __init__(
        self,
        definitions: Definitions,
        events: Events,
        deadlines: Deadlines,
        session: SessionView,
        tasks: Tasks,
    ) -> None:
        self._definitions = definitions
        self._events = events
        self._deadlines = deadlines
        self._session = session
        self._tasks = tasks
        self._engine = Engine()
        self._restored = self._ended = False
        self._firing: deque[Outcome] = deque()
        self._unwritten: deque[Outcome] = deque()
        self._writer: asyncio.Task[None] | None = None
        self._timer: asyncio.Task[None] | None = None
        self._timer_for = math.inf
        self._stop_listening = None if session.agent_id else events.listen(self._step)

    async def hosted(self, live: LiveSession) -> None:
        await self.before_run()

    async def before_run(self) -> None:
        if not self._session.agent_id:
            # Another process may have armed a deadline since the last turn here.
            self._ended, self._restored = False, bool(self._unwritten)
            self._step()

    async def before_call(self, request: ModelRequest) -> None:
        # With no listener, the turn's tool calls need not be turned into events.
        if self._stop_listening and not self._engine.composers and not self._definitions.get():
            self._stop_listening()
            self._stop_listening = None

    async def after_run(self, outcome: RunOutcome) -> None:
        if not (self._stop_listening or self._session.agent_id):
            self._stop_listening = self._events.listen(self._step)

    def _step(self, event: HookEvent | None = None) -> None:
        engine, composers = self._engine, self._definitions.get()
        outcomes = [] if composers is engine.composers else engine.configure(composers)
        if not self._restored:
            self._restored = True
            for (name, key), pending in self._deadlines.armed.items():
                outcomes += engine.restore(name, key, pending)
        if not (composers or outcomes):
            return
        if event and event.name == "session_end":
            self._ended = True
        self._handle(outcomes + (engine.feed(event, time()) if event else engine.advance(time())))
        self._schedule()

    def _handle(self, outcomes: list[Outcome]) -> None:
        nested = bool(self._firing)
        for outcome in outcomes:
            if outcome.what == "fired" and outcome.op != "deadline":
                self._firing.append(outcome)
            else:
                self._note(outcome)
        # A chain is run from the outermost call, so that it neither recurses nor multiplies without end.
        count = 0
        while self._firing and not nested:
            outcome, count = self._firing[0], count + 1
            self._note(outcome if count <= MAX_CASCADE else evolve(outcome, what="cascade"))
            if count <= MAX_CASCADE:
                self._events.emit(outcome.event())
            self._firing.popleft()

    def _note(self, outcome: Outcome) -> None:
        if outcome.op == "deadline" or len(self._unwritten) < MAX_UNWRITTEN:
            self._unwritten.append(outcome)

    def _schedule(self) -> None:
        if self._unwritten and (self._writer is None or self._writer.done()):
            self._writer = self._tasks.spawn(self._write(), name="composers' records")
        if self._timer and self._timer.done():
            self._timer, self._timer_for = None, math.inf
        if self._engine.wake_at < self._timer_for and not self._ended:
            if self._timer:
                self._timer.cancel()
            self._timer_for = self._engine.wake_at
            self._timer = self._tasks.spawn(self._wait(), name="composers' timer", writes=False)
        if live := self._session.live:
            waits = self._engine.will_fire or self._deadlines.armed
            (live.awaited.add if waits else live.awaited.discard)("composers")

    async def _wait(self) -> None:
        await asyncio.sleep(min(self._timer_for - time(), TICK_SECONDS))
        self._timer, self._timer_for = None, math.inf
        self._step()
        self._schedule()

    async def _write(self) -> None:
        while self._unwritten:
            live = self._session.live
            try:
                async with live.session.scope.held() if live else nullcontext():
                    for _ in range(min(len(self._unwritten), 500)):
                        self._record(self._unwritten[0])
                        self._unwritten.popleft()
                await asyncio.sleep(0)
            except SessionBusyError:  # another process is running a turn in it
                await asyncio.sleep(TICK_SECONDS)
        self._schedule()

    def _record(self, outcome: Outcome) -> None:
        # A deadline fires only while the session is held, so once among all who have it open.
        if outcome.op == "deadline" and outcome.what == "fired" and self._ended:
            return  # no rule would hear it now; it stays armed for the next opening
        if outcome.op == "deadline" and not self._deadlines.keep(outcome) and outcome.what == "fired":
            return
        for event in audit(outcome):
            self._session.events.emit(event)
        if outcome.op == "deadline" and outcome.what == "fired":
            self._events.emit(outcome.event())
