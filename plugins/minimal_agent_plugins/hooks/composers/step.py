"""Runs one session's composers on its events and on the clock."""

import asyncio
import math
import secrets
from collections import deque
from time import time

from attrs import evolve

from minimal_agent import LiveSession, SessionBusyError, SessionView
from minimal_agent.agent import RunOutcome
from minimal_agent.llm import ModelRequest
from minimal_agent.session import Tasks
from minimal_agent_plugins.hooks.api import Events, HookEvent
from minimal_agent_plugins.server.live.api import LiveStep

from .config import Definitions
from .engine import TIMED, Engine, Outcome
from .records import ComposerDropped, PendingKeys, audit

TICK_SECONDS = 1.0
"""No sleep is longer, so that a reload or a machine that was suspended is noticed."""
MAX_CASCADE = 10_000
MAX_UNFED = 100_000


class ComposerStep(LiveStep):
    """The journal has the state. The engine is fed only while the session is held, so that each fire
    happens once among all who have it open, and lands together with the rules' record of it.
    """

    def __init__(
        self,
        definitions: Definitions,
        events: Events,
        waiting: PendingKeys,
        session: SessionView,
        tasks: Tasks,
    ) -> None:
        self._definitions = definitions
        self._events = events
        self._waiting = waiting
        self._session = session
        self._tasks = tasks
        self._engine = Engine()
        self._restored_from: object = None
        self._unfed: deque[tuple[HookEvent, float]] = deque()
        self._chain: deque[HookEvent] | None = None
        """While the engine is being fed, the events that its own fires have made."""
        self._ended = False
        self._feeder: asyncio.Task[None] | None = None
        self._timer: asyncio.Task[None] | None = None
        self._stop_listening = None if session.agent_id else events.listen(self._heard, self._step)

    async def hosted(self, live: LiveSession) -> None:
        # Merely opening a session takes no hold on it, unless there is something to do.
        if any(each.what == "pruned" for each in self._restore()) or self._engine.wake_at <= time():
            self._restored_from = None
            self._step_soon()
        self._schedule()

    async def before_run(self) -> None:
        if not self._session.agent_id:
            self._ended = False
            self._step()

    async def before_call(self, request: ModelRequest) -> None:
        # With no listener, the turn's tool calls need not be turned into events.
        if self._stop_listening and not self._engine.composers and not self._definitions.get():
            self._stop_listening()
            self._stop_listening = None

    async def after_run(self, outcome: RunOutcome) -> None:
        if self._unfed:
            self._step()
        if not (self._stop_listening or self._session.agent_id):
            self._stop_listening = self._events.listen(self._heard, self._step)

    def _heard(self, event: HookEvent) -> None:
        if self._chain is not None:
            self._chain.append(event)
            return
        self._ended |= event.name == "session_end"
        wanting = [name for name, each in self._definitions.get().items() if each.wants(event)]
        if len(self._unfed) >= MAX_UNFED:
            for name in wanting:
                self._session.events.emit(ComposerDropped(name, None, 1, "backlog"))
        elif wanting:
            self._unfed.append((evolve(event, id=event.id or secrets.token_hex(8)), time()))
            if not event.id:  # its sender may not hold the session
                self._step_soon()

    def _step_soon(self) -> None:
        if self._feeder is None or self._feeder.done():
            self._feeder = self._tasks.spawn(self._step_when_held(), name="composers")

    async def _step_when_held(self) -> None:
        while True:
            try:
                async with self._session.held():
                    self._step()
                if not self._unfed and self._engine.wake_at > time():
                    return
            except SessionBusyError:  # another process is running a turn in it
                await asyncio.sleep(TICK_SECONDS)

    def _step(self) -> None:
        """Feed what was heard, fire what is due, and journal the change. The session must be held."""
        if self._chain is not None:
            return
        self._chain = deque()
        try:
            if pruned := self._restore():
                self._handle(pruned, time())
                self._save()
            while self._unfed:
                event, now = self._unfed.popleft()
                self._handle(self._engine.feed(event, now), now)
            now = time()
            self._handle(self._engine.advance(now), now)
            self._save()
        finally:
            self._chain = None
        self._schedule()

    def _restore(self) -> list[Outcome]:
        engine, composers, keys = self._engine, self._definitions.get(), self._waiting.keys
        if composers is engine.composers and self._waiting.version is self._restored_from:
            return []
        self._restored_from = self._waiting.version
        engine.configure(composers)
        return [
            outcome
            for (name, key), kept in list(keys.items())
            for outcome in engine.restore(name, key, kept.op, kept.shape, kept.copy())
        ]

    def _handle(self, first: list[Outcome], now: float) -> None:
        """A chain is run from here, so that it neither recurses nor multiplies without end."""
        outcomes, fires = deque(first), 0
        while outcomes:
            outcome = outcomes.popleft()
            if outcome.what == "fired" and (fires := fires + 1) > MAX_CASCADE:
                outcome = evolve(outcome, what="cascade")
            for record in audit(outcome):
                self._session.events.emit(record)
            if outcome.what == "fired":
                self._events.emit(outcome.event())
            while self._chain:
                outcomes += self._engine.feed(self._chain.popleft(), now)

    def _save(self) -> None:
        engine = self._engine
        for name, key in engine.touched:
            if pending := engine.pending(name, key):
                self._waiting.keep(engine.composers[name], key, pending, self._session)
            else:
                self._waiting.end(name, key)
        engine.touched.clear()
        self._restored_from = self._waiting.version

    def _schedule(self) -> None:
        if live := self._session.live:
            live.alarms.pop("composers", None)
            # The other ops only give up, which can wait until the session is next open.
            if dues := [each.pending.due for each in list(self._waiting.keys.values()) if each.op in TIMED]:
                live.alarms["composers"] = min(dues)
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._engine.wake_at < math.inf and not self._ended:
            self._timer = self._tasks.spawn(self._wait(), name="composers' timer", writes=False)

    async def _wait(self) -> None:
        engine = self._engine
        while engine.composers is self._definitions.get():
            if (left := engine.wake_at - time()) <= 0:
                break
            await asyncio.sleep(min(left, TICK_SECONDS))
        self._step_soon()
