"""The events of a session, its turns and its tool calls."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from minimal_agent import Role, SessionView
from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.llm import ModelRequest
from minimal_agent.plugins import off_loop
from minimal_agent.session import Inbox, Tasks
from minimal_agent.tools import Deny, GuardedCall, ToolGuard

from .api import Events, HookEvent
from .reactor import Reactor
from .rules import RuleBook
from .valve import started_by

if TYPE_CHECKING:
    from minimal_agent.live import Host, LiveSession


class Lifecycle(TurnStep):
    def __init__(
        self, reactor: Reactor, events: Events, session: SessionView, inbox: Inbox, tasks: Tasks
    ) -> None:
        self._reactor = reactor
        self._events = events
        self._session = session
        self._inbox = inbox
        self._tasks = tasks
        self._started = self._in_turn = False
        self._starting: asyncio.Task[object] | None = None

    async def hosted(self, live: "LiveSession") -> None:
        # A stored session starts with its next turn, since merely reading it should set nothing off.
        if not self._session.transcript and self._reactor.wants("session_start"):
            self._starting = self._tasks.spawn(self._reactor.fire(self._start()), name="hook session_start")

    async def instead_of_turns(self, assemble: Callable[[], Awaitable[ModelRequest]]) -> bool:
        # Later than `before_run`, so that the turn has passed the valve and the rules are reloaded.
        if self._session.agent_id:
            return False
        self._in_turn, transcript = True, self._session.transcript
        if not self._started:
            await self._reactor.fire(self._start())
        elif self._starting and not self._starting.done():
            await asyncio.wait([self._starting])
        if transcript and transcript[-1].role is Role.USER:  # otherwise it goes on after a restart
            await self._reactor.fire(HookEvent("turn_start", {"origin": started_by(self._inbox)}))
            if any("hook" in item.about and not item.wake for item in self._inbox.waiting):
                self._inbox.stage_notes()
        return False

    async def after_run(self, outcome: RunOutcome) -> None:
        in_turn, self._in_turn = self._in_turn, False
        if not in_turn or outcome.status == "interrupted":
            return
        text = "".join(each.text for each in self._session.transcript[-1:] if each.role is Role.ASSISTANT)
        fields = {"origin": started_by(self._inbox), "status": outcome.status, "text": text}
        if self._session.live:
            self._events.emit(HookEvent("turn_end", fields))
        else:  # the program may end as soon as the run returns
            await self._reactor.fire(HookEvent("turn_end", fields))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        started, self._started, self._starting = self._started, False, None
        if started:
            await self._reactor.fire(HookEvent("session_end"))

    def _start(self) -> HookEvent:
        self._started = True
        resumed = any(message.role is Role.ASSISTANT for message in self._session.transcript)
        return HookEvent("session_start", {"resumed": resumed})


class ToolEvents(ToolGuard):
    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor

    async def check(self, call: GuardedCall) -> Deny | None:
        if not self._reactor.wants("before_tool"):
            return None
        reason = await self._reactor.fire(HookEvent("before_tool", await _describe(call)))
        return Deny(reason) if reason else None

    async def reshape(self, call: GuardedCall, result: str) -> str:
        if self._reactor.wants("after_tool"):
            fields, session = await _describe(call), call.ctx.session
            said = {"args": fields["args"], "result": result}
            # The context has not seen the result yet.
            for view in (session, session.root) if session.agent_id else (session,):
                said = _redacted(said, view)
            await self._reactor.fire(HookEvent("after_tool", fields | said))
        return result


class CheckAtStart:
    """So that `serve` and `chat` do not start with a bad rule."""

    lifetime: ClassVar[str] = "process"

    def __init__(self, book: RuleBook) -> None:
        self._book = book

    @asynccontextmanager
    async def running(self, host: "Host") -> AsyncIterator[None]:
        async with self._book:
            yield


async def _describe(call: GuardedCall) -> dict[str, Any]:
    accesses = call.tool.accesses(call.args, call.ctx)
    file = next((each for each in accesses if each.kind in ("read", "search", "write")), None)
    workspace = call.ctx.session.workspace_root or (file and file.root) or Path()
    path = await off_loop(_resolved, (file.root or workspace) / file.target, workspace) if file else None
    return {"tool": call.tool.name, "args": call.args.model_dump(mode="json", by_alias=True), "path": path}


def _redacted(value: Any, session: SessionView) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each, session) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, session) for each in value]
    return session.redact(value) if isinstance(value, str) else value


def _resolved(path: Path, workspace: Path) -> str:
    """One spelling for each file, so that a link or a `..` gets past no glob."""
    real, root = Path(os.path.realpath(path)), os.path.realpath(workspace)
    return (real.relative_to(root) if real.is_relative_to(root) else real).as_posix()
