"""The limits on passing a request on."""

import asyncio
import secrets
import time

from attrs import define, evolve

from minimal_agent import SessionView
from minimal_agent.bus import AgentSpawned, Event
from minimal_agent.llm import LimitReached
from minimal_agent.session import Inbox
from minimal_agent.tools import ToolError
from minimal_agent_plugins.budget.api import OnLimit

from .config import TeamConfig
from .records import Assignment, Chain, TaskLog


class Progress:
    """Signs of life from a child and all below it."""

    def __init__(self) -> None:
        self.last = time.monotonic()
        self.begun = asyncio.Event()
        self.child: SessionView | None = None
        self._below: set[str] = set()

    def touch(self) -> None:
        self.last = time.monotonic()

    def see(self, event: Event) -> None:
        if self.child and (event.scope_id == self.child.agent_id or event.scope_id in self._below):
            self.touch()
            if isinstance(event, AgentSpawned):
                self._below.add(event.agent_id)


@define(eq=False, slots=False)
class Limits:
    _config: TeamConfig
    _session: SessionView
    _inbox: Inbox
    _assignment: Assignment
    _log: TaskLog
    _on_limit: OnLimit | None = None

    def __attrs_post_init__(self) -> None:
        self.new_turn()

    def new_turn(self) -> None:
        self._chain: Chain | None = None
        self._children, self._granted = len(self._log.running), 0
        self._refused: set[str] = set()

    async def next_hop(self) -> Chain:
        """The chain for one more task or message. Raises `LimitReached` if there may be none."""
        config, chain = self._config, self._chain or self._incoming()
        if chain.hops >= config.max_hops * (chain.granted + 1):
            what = f"This request has passed between agents {chain.hops} times"
            await self._extend(what, "max_hops", chain.granted)
            chain = evolve(chain, granted=chain.granted + 1)
        self._chain = chain
        if self._children >= config.max_children * (self._granted + 1):
            what = f"This turn has {self._children} tasks and messages"
            await self._extend(what, "max_children", self._granted)
            self._granted += 1
        self._children += 1
        return evolve(chain, hops=chain.hops + 1)

    async def stalled(self, agent: str, progress: Progress) -> LimitReached:
        """Returns once a task has been silent for too long."""
        seconds, granted = self._config.stall_seconds, 0
        limit = self._limit(f"{agent} has made no progress for {seconds:g} s", "stall_seconds")
        while True:
            await asyncio.sleep(min(1, seconds / 10))
            if progress.child and progress.child.questions.waits:
                progress.touch()
            if time.monotonic() - progress.last >= seconds:
                if not await self._extends(limit, granted):
                    return limit
                granted += 1
                progress.touch()

    def _incoming(self) -> Chain:
        if self._assignment.chain:
            return self._assignment.chain
        if self._session.agent_id:
            # It would start a chain of its own, with all the hops again.
            raise ToolError("A sub-agent cannot pass work on. Say in your answer what is needed.")
        first = next((item for item in self._inbox.current if item.wake), None)
        if first and "chain" in first.about:
            return Chain(**first.about["chain"])
        return Chain(f"c-{secrets.token_hex(4)}")

    async def _extend(self, what: str, key: str, granted: int) -> None:
        limit = self._limit(what, key)
        if key in self._refused or not await self._extends(limit, granted):
            self._refused.add(key)
            raise limit

    async def _extends(self, limit: LimitReached, granted: int) -> bool:
        return self._on_limit is not None and await self._on_limit.extends(limit, granted=granted)

    def _limit(self, what: str, key: str) -> LimitReached:
        return LimitReached(f"{what} (team.{key} = {getattr(self._config, key):g}).", key=f"team.{key}")
