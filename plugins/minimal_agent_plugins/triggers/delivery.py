"""Handing a trigger's events to sessions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from attrs import define, field

from minimal_agent import LiveSession, SessionConfigMismatchError
from minimal_agent.config import Current
from minimal_agent.live import Host
from minimal_agent.session import SessionNotFoundError

from ..hooks.api import HookEvent
from . import register
from .audience import Audience
from .config import Trigger


@define
class Delivery:
    host: Host
    current: Current
    audience: Audience
    _opening: asyncio.Lock = field(factory=asyncio.Lock)

    def agent_of(self, trigger: Trigger) -> str | None:
        """None if it is another's to run: each agent with settings of its own reads the same files."""
        names = list(self.host.agents) if trigger.agent else [self.host.name_of(None)]
        return next((each for each in names if self.host.agents[each].runtime.current is self.current), None)

    def emit(self, live: LiveSession, event: HookEvent) -> None:
        self.audience.events[live].emit(event)

    async def people(self) -> list[LiveSession]:
        """The open sessions, apart from those of jobs and webhooks."""
        found = [live for live in self.host.sessions if live in self.audience.events]
        own: set[str] = set()
        for folder in {str(live.agent.session_manager.base_dir) for live in found}:
            own.update((await asyncio.to_thread(register.sessions, folder)).values())
        return [live for live in found if live.session_id not in own]

    @asynccontextmanager
    async def own_session(self, trigger: Trigger) -> AsyncIterator[LiveSession]:
        """A new one is made the first time, and if the old one was deleted or is another model's."""
        agent = self.host.name_of(self.agent_of(trigger))
        folder = str(self.host.agents[agent].session_manager.base_dir)
        async with AsyncExitStack() as stack:
            async with self._opening:
                live = None
                if known := (await asyncio.to_thread(register.sessions, folder)).get(trigger.identity):
                    with suppress(SessionNotFoundError, SessionConfigMismatchError):
                        live = await stack.enter_async_context(self.host.using(known))
                if live is None or live not in self.audience.events:
                    made = (await self.host.create(agent)).session_id
                    live = await stack.enter_async_context(self.host.using(made))
                    await asyncio.to_thread(register.assign, trigger.identity, folder, made)
            yield live
