"""A host as one owner sees it."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from minimal_agent.live import LiveSession
from minimal_agent.session import SessionMeta

from .session import SessionDriver

if TYPE_CHECKING:
    from .host import Host


class OwnerHost:
    """A `Host` with only one owner's sessions in it, or only the shared ones. Any other is not found.

    Routes and a session's plugins are given this, so that none has to check whose a session is.
    """

    def __init__(self, host: "Host", owner: str | None) -> None:
        self._host = host
        self.owner = owner
        self.agents = host.agents

    @property
    def sessions(self) -> list[SessionDriver]:
        """Those that are open."""
        return [live for live in self._host.sessions if live.session.owner == self.owner]

    def name_of(self, wanted: str | None) -> str:
        """Check an agent's name. With None, it is the default agent's."""
        return self._host.name_of(wanted)

    def agent_name(self, live: LiveSession) -> str:
        """Which of `agents` has this session."""
        return self._host.agent_name(live)

    async def create(self, agent: str | None = None) -> SessionDriver:
        """Open a new session of this owner's."""
        return await self._host.create(agent, owner=self.owner)

    async def open(self, session_id: str, *, resume: bool = True) -> SessionDriver:
        """Open a stored session, unless it is open. With `resume`, what it left unfinished goes on."""
        await self._check(session_id)
        return await self._host.open(session_id, resume=resume)

    @asynccontextmanager
    async def using(self, session_id: str) -> AsyncIterator[SessionDriver]:
        """Open a session, and keep it open within the block."""
        await self._check(session_id)
        async with self._host.using(session_id) as live:
            yield live

    async def locate(self, session_id: str) -> tuple[str, SessionMeta]:
        """The name of a stored session's agent, and its metadata."""
        return await self._host.locate(session_id, owner=self.owner)

    async def list_sessions(
        self, *, status: Collection[str] | None = None, limit: int | None = None
    ) -> list[tuple[str, SessionMeta]]:
        """Each stored session's agent name and metadata, the latest first."""
        return await self._host.list_sessions(owner=self.owner, status=status, limit=limit)

    async def busy(self) -> set[str]:
        """The ids of the sessions that have work."""
        if not self._host.runner:
            return {live.session_id for live in self.sessions if live.busy}
        busy = await self._host.busy()
        return busy and busy & {meta.session_id for _, meta in await self.list_sessions()}

    async def flush(self, session_id: str) -> None:
        """Have what a subscriber was told of written, before its records are read."""
        await self._host.flush(session_id)

    async def close(self, session_id: str) -> None:
        """Suspend a session, if it is open."""
        await self._check(session_id)
        await self._host.close(session_id)

    async def delete(self, session_id: str) -> None:
        """Cancel a session's turn, close it and remove its records."""
        await self.locate(session_id)
        await self._host.delete(session_id)

    async def _check(self, session_id: str) -> None:
        live = self._host.if_open(session_id)
        if live and live.session.owner == self.owner:
            return
        await self.locate(session_id)
        if live:
            await self._host.close(session_id)  # it was assigned to this owner while it was open
