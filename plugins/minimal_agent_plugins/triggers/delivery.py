"""Handing a trigger's events to sessions."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import Any

from attrs import define, field

from minimal_agent import LiveSession, SessionBusyError, SessionConfigMismatchError
from minimal_agent.config import Current
from minimal_agent.errors import UnavailableError
from minimal_agent.live import Host
from minimal_agent.session import SessionNotFoundError

from .api import Register
from .config import Trigger

PAUSE_SECONDS = 0.1


@define
class Delivery:
    host: Host
    current: Current
    register: Register
    _opening: asyncio.Lock = field(factory=asyncio.Lock)

    def agent_of(self, trigger: Trigger) -> str | None:
        """None if it is another's to run: each agent with settings of its own reads the same files."""
        names = list(self.host.agents) if trigger.agent else [self.host.name_of(None)]
        return next((each for each in names if self.host.agents[each].runtime.current is self.current), None)

    async def people(self) -> list[LiveSession]:
        """The open sessions, apart from those of jobs and webhooks."""
        found = list(filter(self._is_ours, self.host.sessions))
        own: set[str] = set()
        for folder in {str(live.agent.session_manager.base_dir) for live in found}:
            own.update((await self.register.sessions(folder)).values())
        return [live for live in found if live.session_id not in own]

    async def send(self, session_id: str, name: str, data: Mapping[str, Any], patience: float) -> None:
        """Once it returns, no crash loses the signal. `patience` is for a session that is held elsewhere."""
        deadline = monotonic() + patience
        while True:
            try:
                async with self.host.using(session_id) as live:
                    return await live.signal(name, data)
            except (SessionBusyError, UnavailableError):
                if monotonic() > deadline:
                    raise
            await asyncio.sleep(PAUSE_SECONDS)

    async def own_session(self, trigger: Trigger, name: str) -> str:
        """A new one is made the first time, and if the old one was deleted or is another model's."""
        agent = self.host.agents[name]
        folder = str(agent.session_manager.base_dir)
        async with self._opening:
            if known := (await self.register.sessions(folder)).get(trigger.identity):
                with suppress(SessionNotFoundError, SessionConfigMismatchError):
                    if self._is_ours(await self.host.open(known)):
                        return known
            # Not through the host, so that one which loses to another process's sets no rule off.
            made = await agent.create_session(name=name)
            await made.aclose()
            own = await self.register.assign(trigger.identity, folder, made.session_id, known)
            if own != made.session_id:
                await asyncio.to_thread(agent.session_manager.delete_session, made.session_id)
            return own

    def _is_ours(self, live: LiveSession) -> bool:
        return live.agent.runtime.current is self.current
