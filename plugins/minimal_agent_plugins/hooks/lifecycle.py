"""The events of a session and its turns."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from attrs import define, field

from minimal_agent import LiveSession, Role, SessionBusyError, SessionView
from minimal_agent.agent import RunOutcome
from minimal_agent.llm import ModelRequest
from minimal_agent.session import History, Inbox, Tasks, past_runs
from minimal_agent_plugins.server.live.api import LiveStep

from .api import Events, HookEvent, stable_id
from .reactor import Reactor
from .valve import started_by

END_SECONDS = 3


@define(eq=False)
class Lifecycle(LiveStep):
    _reactor: Reactor
    _events: Events
    _session: SessionView
    _inbox: Inbox
    _tasks: Tasks
    _history: History
    _started: bool = field(default=False, init=False)
    _in_turn: bool = field(default=False, init=False)
    _opening: HookEvent | None = field(default=None, init=False)
    _starting: asyncio.Task[object] | None = field(default=None, init=False)

    async def hosted(self, live: LiveSession) -> None:
        self._reactor.resume()
        if not self._inbox.current and self._lost_turn_end():
            with suppress(SessionBusyError):  # then that run is still going, in another process
                async with self._session.held():
                    if lost := self._lost_turn_end():
                        self._events.emit(lost)
        # A stored session starts with its next turn, since merely reading it should set nothing off.
        if not self._session.transcript and self._reactor.wants("session_start"):
            self._started = True
            self._starting = self._tasks.spawn(self._start(), name="hook session_start")

    async def instead_of_turns(self, assemble: Callable[[], Awaitable[ModelRequest]]) -> bool:
        # Later than `before_run`, so that the turn has passed the valve and the rules are reloaded.
        if self._session.agent_id:
            return False
        self._reactor.resume()
        self._in_turn, transcript = True, self._session.transcript
        is_new = bool(transcript) and transcript[-1].role is Role.USER  # otherwise it goes on after a restart
        if not self._started:
            self._started = True
            if is_new and (lost := self._lost_turn_end(in_run=True)):
                await self._reactor.fire(lost)
            await self._start()
        elif self._starting and not self._starting.done():
            await asyncio.wait([self._starting])
        if is_new:
            id = self._inbox.turn_id and stable_id("turn_start", self._inbox.turn_id)
            self._opening = HookEvent("turn_start", {"origin": started_by(self._inbox)}, id=id)
            await self._reactor.fire(self._opening)
            if any("hook" in item.about and not item.wake for item in self._inbox.waiting):
                self._inbox.stage_notes()
        return False

    async def after_run(self, outcome: RunOutcome) -> None:
        in_turn, self._in_turn = self._in_turn, False
        opening, self._opening = self._opening, None
        if not in_turn or outcome.status == "interrupted":
            return
        if opening and outcome.status == "cancelled":
            self._reactor.forget(opening)
        event = self._turn_end(outcome.status, outcome.run_id)
        if self._session.live:
            self._events.emit(event)
            if self._inbox.turn_id and self._reactor.wants("turn_end"):
                self._reactor.mark_heard(self._end_id(outcome.run_id))  # so it is never taken for lost
        else:  # the program may end as soon as the run returns
            await self._reactor.fire(event)

    async def after_lost_ending(self) -> None:
        self._events.emit(self._turn_end("completed"))
        if lost := self._lost_turn_end():
            self._reactor.mark_heard(lost.id or "")  # it is the same turn

    def _lost_turn_end(self, *, in_run: bool = False) -> HookEvent | None:
        """That of the last run, if the process died between its answer and its end."""
        runs = past_runs(self._history) if self._reactor.wants("turn_end") else []
        end = runs.pop().before if runs and in_run else self._history.position
        if not runs or not runs[-1].live:
            return None
        run = runs[-1]
        status = {data.get("id"): data["status"] for _, data in self._history.records("run")}[run.run_id]
        if status not in ("running", "interrupted") or end.messages == run.before.messages:
            return None
        last = self._history.messages(end)[-1]
        if last.role is not Role.ASSISTANT or last.tool_calls:
            return None
        fields = {"origin": "user", "status": "completed", "text": last.text}
        return HookEvent("turn_end", fields, id=self._end_id(run.run_id))

    def _turn_end(self, status: str, run_id: str | None = None) -> HookEvent:
        text = "".join(each.text for each in self._session.transcript[-1:] if each.role is Role.ASSISTANT)
        fields = {"origin": started_by(self._inbox), "status": status, "text": text}
        return HookEvent("turn_end", fields, id=self._end_id(self._inbox.turn_id or run_id))

    def _end_id(self, turn_or_run: str | None) -> str:
        return stable_id("turn_end", self._session.id, turn_or_run)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        started, self._started, self._starting = self._started, False, None
        if started and not self._relayed:
            await self._reactor.fire(HookEvent("session_end"))
            await self._tasks.drain(END_SECONDS)  # what listeners make of it

    @property
    def _relayed(self) -> bool:
        return bool(self._session.live and self._session.live.relayed)

    async def _start(self) -> None:
        resumed = any(message.role is Role.ASSISTANT for message in self._session.transcript)
        id = stable_id("session_start", self._session.id) if self._relayed else None
        await self._reactor.fire(HookEvent("session_start", {"resumed": resumed}, id=id))
        if id:
            self._reactor.mark_heard(id)
