"""Handing a trigger's events to sessions."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import Any

from attrs import define, field

from minimal_agent import Agent, LiveSession, SessionBusyError, SessionConfigMismatchError
from minimal_agent.config import Current
from minimal_agent.errors import UnavailableError
from minimal_agent.session import SessionNotFoundError
from minimal_agent_plugins.server.live.api import Host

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

    async def user_sessions(self) -> list[LiveSession]:
        """The open sessions, apart from those of jobs and webhooks, and of owners.

        One owner's changes to the workspace must not be told to another, or start a turn at their cost.
        """
        found = [live for live in self.host.sessions if self._is_ours(live) and not live.session.owner]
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
        """A new one is made the first time, and if the old one was deleted or is another agent's."""
        agent = self.host.agents[name]
        folder = str(agent.session_manager.base_dir)
        async with self._opening:
            known = (await self.register.sessions(folder)).get(trigger.identity)
            if not known and (moved := await self._before_the_move(trigger, agent)):
                known = await self.register.assign(trigger.identity, folder, moved, None)
            if known:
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

    async def _before_the_move(self, trigger: Trigger, agent: Agent) -> str | None:
        """The trigger's session from when the workspace had another path, if it is here."""
        root, manager = agent.workspace_root, agent.session_manager
        if root is None or not manager.base_dir.is_relative_to(root):
            return None
        stored = await asyncio.to_thread(manager.list_sessions)
        for old in {meta.workspace_root for meta in stored if meta.workspace_root} - {str(root)}:
            known = await self.register.sessions(str(old / manager.base_dir.relative_to(root)))
            # The identity ends in the folder of the settings file that has the trigger.
            identity = trigger.identity.replace(f" {root}", f" {old}")
            if known.get(identity) in {meta.session_id for meta in stored}:
                return known[identity]
        return None

    def _is_ours(self, live: LiveSession) -> bool:
        return live.agent.runtime.current is self.current
