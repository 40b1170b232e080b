"""The live sessions of one process, for front ends that serve many."""

import asyncio
import heapq
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

from minimal_agent import Agent, Session, SessionManager
from minimal_agent.errors import (
    ConfigError,
    MinimalAgentError,
    SessionBusyError,
    SessionNotFoundError,
    suggestion,
)
from minimal_agent.live import LiveSession
from minimal_agent.plugins import finish, off_loop
from minimal_agent.session import ANY_OWNER, AnyOwner, Owner, SessionMeta
from minimal_agent_plugins._shared.log import log

from .approving import MayApprove
from .marks import is_original, mark, marked
from .owner_host import OwnerHost
from .owners_services import ServicesOf, give_services
from .runner import Runner
from .session import SessionDriver

T = TypeVar("T")

IDLE_SECONDS = 600
MAX_IDLE = 64
_ANOTHER_AGENTS = " It is another agent's. To hand it over: minimal-agent run --session ID --agent NAME"


class Host:
    """Opens each session once, and closes those that nobody has used for a while. It has every owner's."""

    def __init__(
        self,
        agents: Mapping[str, Agent],
        *,
        interactive: bool = True,
        background: bool = True,
        runner: Runner | None = None,
        services: ServicesOf | None = None,
        may_approve: MayApprove | None = None,
    ) -> None:
        """With `background`, entering it takes up unfinished sessions and starts the plugins' own work.
        With a `runner`, the turns run elsewhere. `services` makes each turn's from the session's owner.
        `may_approve` is as for `App`.
        """
        if not agents:
            raise ConfigError("Give at least one agent.")
        if services is not None and not callable(services):
            raise ConfigError(
                "services must be a function of the owner, as in: lambda owner: {Customer: find(owner)}. "
                "Give those that all owners share to the Agent."
            )
        if services and runner:
            raise ConfigError(
                "These agents' turns run on workers, which cannot call the services function. Register a "
                "service whose constructor takes the SessionView, and read its owner."
            )
        if may_approve is not None and not callable(may_approve):
            raise ConfigError(
                'may_approve must be a function, as in: lambda owner, question: question.tool == "send".'
            )
        self.may_approve = may_approve
        self._services = services
        self.agents = dict(agents)
        self.interactive = interactive
        self.background = background
        self.runner = runner
        self._live: dict[str, SessionDriver] = {}
        self._changing: dict[str, asyncio.Future[Any]] = {}
        """Sessions that are being opened, closed or deleted."""
        self._used: dict[str, float] = {}
        self._pins: Counter[str] = Counter()
        self._sweeper: asyncio.Task[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._work = AsyncExitStack()

    @property
    def sessions(self) -> list[SessionDriver]:
        """Those that are open."""
        return list(self._live.values())

    def name_of(self, wanted: str | None) -> str:
        """Check an agent's name. With None, it is "default", or else the first agent's."""
        name = wanted or ("default" if "default" in self.agents else next(iter(self.agents)))
        if name not in self.agents:
            raise ConfigError(f"There is no agent {name!r}. {suggestion(name, self.agents)}")
        return name

    def agent_name(self, live: LiveSession) -> str:
        """Which of `agents` has this session."""
        assert isinstance(live, SessionDriver)
        return next(name for name, agent in self.agents.items() if agent is live.attached_by)

    def if_open(self, session_id: str) -> SessionDriver | None:
        """The session, if it is open."""
        return self._live.get(session_id)

    async def create(self, agent: str | None = None, *, owner: Owner | None = None) -> SessionDriver:
        """Open a new session with the agent of that name."""
        self._check_loop()
        name = self.name_of(agent)
        return await self._attach(name, await self.agents[name].create_session(name=name, owner=owner))

    async def open(self, session_id: str, *, resume: bool = True) -> SessionDriver:
        """Open a stored session, unless it is open. With `resume`, what it left unfinished goes on."""
        self._check_loop()
        if (old := self._live.get(session_id)) and old.session.halted:
            await self.close(session_id)  # loading it afresh tries the disk again
        while session_id not in self._live:
            if other := self._changing.get(session_id):
                await asyncio.wait([other])
                continue
            return await self._change(session_id, self._open(session_id, resume))
        live, self._used[session_id] = self._live[session_id], time.monotonic()
        if self.runner:
            await live.refresh()  # so that every front end gives the same answer
        return live

    async def prepare(self, live: SessionDriver) -> None:
        """For a subclass: called as each session is opened, before anything in it can start."""

    @asynccontextmanager
    async def using(self, session_id: str) -> AsyncIterator[SessionDriver]:
        """Open a session, and keep it open within the block."""
        self._pins[session_id] += 1
        try:
            yield await self.open(session_id)
        finally:
            self._pins -= Counter([session_id])

    async def locate(
        self, session_id: str, *, owner: Owner | AnyOwner | None = ANY_OWNER
    ) -> tuple[str, SessionMeta]:
        """The name of a stored session's agent, and its metadata."""

        def find() -> tuple[str, SessionMeta]:
            hint = ""
            for manager in self.managers():
                with suppress(SessionNotFoundError):
                    meta = manager.read_meta(session_id, owner=owner)
                    if name := self.agent_of(manager, meta):
                        return name, meta
                    if owner in (None, ANY_OWNER):
                        hint = _ANOTHER_AGENTS
            raise SessionNotFoundError(f"There is no session {session_id!r}.{hint}")

        await self.flush(session_id)
        return await off_loop(find)

    async def list_sessions(
        self,
        *,
        owner: Owner | AnyOwner | None = ANY_OWNER,
        status: Collection[str] | None = None,
        limit: int | None = None,
    ) -> list[tuple[str, SessionMeta]]:
        """Each stored session's agent name and metadata, the latest first."""

        def of(manager: SessionManager) -> Iterator[tuple[str, SessionMeta]]:
            for meta in manager.iter_sessions(owner=owner, status=status):
                if not meta.asked_by and (name := self.agent_of(manager, meta)):
                    yield name, meta

        def find() -> list[tuple[str, SessionMeta]]:
            lists = map(of, self.managers())
            merged = heapq.merge(*lists, key=lambda pair: pair[1].updated_at.timestamp(), reverse=True)
            return list(islice(merged, limit))

        return await off_loop(find)

    async def busy(self) -> set[str]:
        """The ids of the sessions that have work."""
        if self.runner:
            return {id for each in self.managers() for id in await self.runner.busy(each.base_dir)}
        return {live.session_id for live in self.sessions if live.busy}

    async def flush(self, session_id: str) -> None:
        """Have what a subscriber was told of written, before its records are read."""
        if live := self._live.get(session_id):
            await live.flush()

    async def close(self, session_id: str) -> None:
        """Suspend a session, if it is open."""
        if live := await self._take(session_id):
            await self._change(session_id, self._close(live))

    async def delete(self, session_id: str) -> None:
        """Cancel a session's turn, close it and remove its records."""
        name, _ = await self.locate(session_id)
        manager = self.agents[name].session_manager
        if self.runner:
            await self.open(session_id, resume=False)  # to stop its turn, wherever that runs

        async def remove(live: SessionDriver | None) -> None:
            if live:
                async with live.paused():
                    await self._close(live)
            await off_loop(manager.delete_session, session_id)
            await off_loop(mark, manager, session_id, False)

        # As one change, so that nobody opens it between its closing and its removal.
        await self._change(session_id, remove(await self._take(session_id)))

    async def idle(self) -> None:
        """Wait until no session has anything to do."""
        while busy := [live for live in self.sessions if live.busy]:
            await busy[0].wait()

    async def __aenter__(self) -> Self:
        self._check_loop()
        if self.background:
            async with AsyncExitStack() as started:
                for runtime in dict.fromkeys(agent.runtime for agent in self.agents.values()):
                    for _, work in runtime.shared_components("register_background"):
                        await started.enter_async_context(work.running(self))
                self._work = started.pop_all()
            if not self.runner:
                await self._resume_marked()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close every session and agent. A running turn goes on when its session is next opened."""
        await self._work.aclose()
        if self._sweeper:
            self._sweeper.cancel()
            await asyncio.wait([self._sweeper])
        while ids := [*self._live, *self._changing]:
            await asyncio.gather(*map(self.close, ids))
        for agent in self.agents.values():
            await agent.aclose()

    async def _resume_marked(self) -> None:
        for manager in self.managers():
            for session_id in await off_loop(marked, manager):
                try:
                    if await self._was_left_here(manager, session_id):
                        await self.open(session_id)
                except (SessionBusyError, SessionNotFoundError):
                    continue  # another process's, or another agent's
                except MinimalAgentError as error:
                    log.warning("Session %s is not resumed: %s", session_id, error)

    async def _was_left_here(self, manager: SessionManager, session_id: str) -> bool:
        """Work that came with a copy or a clone of the folder waits until someone opens its session."""
        if await off_loop(is_original, manager, session_id):
            return True
        name, meta = await self.locate(session_id)
        root = self.agents[name].workspace_root
        return root is None or meta.workspace_root == str(root)

    async def _take(self, session_id: str) -> SessionDriver | None:
        while other := self._changing.get(session_id):
            await asyncio.wait([other])
        self._used.pop(session_id, None)
        return self._live.pop(session_id, None)

    async def _change(self, session_id: str, work: Awaitable[T]) -> T:
        self._changing[session_id] = task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._changing.pop(session_id))
        return await finish(task)

    async def _open(self, session_id: str, resume: bool) -> SessionDriver:
        name, _ = await self.locate(session_id)
        session = await self.agents[name].resume_session(session_id, owner=ANY_OWNER)
        live = await self._attach(name, session)
        if resume:
            live.resume()
        return live

    async def _attach(self, name: str, session: Session) -> SessionDriver:
        agent = self.agents[name]
        if self.runner:
            live = await self.runner.attach(name, agent, session)
        else:
            attached = await agent.attach(session, interactive=self.interactive, resume=False)
            assert isinstance(attached, SessionDriver)
            live = attached
            await off_loop(mark, agent.session_manager, live.session_id, self.background)
        live.host = self
        if self._services:
            live.before_turn = partial(give_services, self._services, live)
            with suppress(MinimalAgentError):  # it is logged, and the record can still be read
                await live.before_turn()  # for work in the background, which may start before any turn
        await self.prepare(live)
        await live.opened()
        self._live[live.session_id], self._used[live.session_id] = live, time.monotonic()
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._sweep())
        return live

    async def _close(self, live: SessionDriver) -> None:
        # As after a crash, a turn of a host with no background work waits until it is asked for.
        unfinished = self._unfinished(live) and bool(self.background or live.awaited or live.alarms)
        await live.aclose()
        await off_loop(mark, live.agent.session_manager, live.session_id, unfinished)

    async def _sweep(self) -> None:
        while self._live:
            await asyncio.sleep(1)
            now = time.monotonic()
            self._used |= {name: now for name in self._live if self._in_use(name)}
            idle = sorted((name for name in self._live if not self._in_use(name)), key=self._used.__getitem__)
            for rank, name in enumerate(idle):
                if name in self._live and not self._in_use(name):
                    rested = now - self._used[name]
                    if rested > IDLE_SECONDS or (rested > 1 and len(idle) - rank > MAX_IDLE):
                        await self.close(name)

    def _in_use(self, session_id: str) -> bool:
        live = self._live[session_id]
        return bool(self._pins[session_id] or self._unfinished(live) or live.session.tasks.writing)

    def _unfinished(self, live: SessionDriver) -> bool:
        return not self.runner and bool(live.busy or live.awaited or live.alarms)

    def _check_loop(self) -> None:
        # A test client may start a loop for each request, and sessions cannot move between loops.
        if self._loop is not asyncio.get_running_loop():
            self._loop, self._live, self._used, self._sweeper = asyncio.get_running_loop(), {}, {}, None

    def managers(self) -> list[SessionManager]:
        """One for each collection that the agents keep sessions in."""
        managers = (agent.session_manager for agent in self.agents.values())
        return list({manager.base_dir: manager for manager in managers}.values())

    def agent_of(self, manager: SessionManager, meta: SessionMeta) -> str | None:
        """Which of `agents` a stored session belongs to, if any. It blocks."""
        here = [
            name for name, agent in self.agents.items() if agent.session_manager.base_dir == manager.base_dir
        ]
        name = meta.agent
        if name is None and len(here) > 1:
            name = "default"
            with suppress(ValueError, LookupError, TypeError):  # only older sessions have the file
                name = json.loads(manager.records(meta.session_id).read("agent_type.json"))["agent_type"]
        if name is None:
            return here[0]
        return name if name in here else None


def host_of(live: object) -> OwnerHost | None:
    """The host that opened a live session, such as `ctx.session.live`. It reaches that owner's others."""
    if isinstance(live, SessionDriver) and live.host:
        return OwnerHost(live.host, live.session.owner)
    return None
