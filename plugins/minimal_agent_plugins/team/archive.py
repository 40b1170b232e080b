"""Archived agents: a mark beside the sessions, where no tool can reach it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import quote

from minimal_agent_plugins.server.live.api import Host

POLL_SECONDS = 1.0


def mark(records: Path, name: str) -> Path:
    return records / ".archived" / f"{quote(name.lower(), safe='')}.agent"


def is_archived(records: Path | None, name: str) -> bool:
    return records is not None and mark(records, name).exists()


class CloseArchived:
    """The command runs in another process, so a server has to look."""

    lifetime = "process"

    @asynccontextmanager
    async def running(self, host: Host) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._watch(host))
        try:
            yield
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])

    async def _watch(self, host: Host) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for name, agent in host.agents.items():
                if is_archived(agent.session_manager.base_dir, agent.name):
                    for live in host.sessions:
                        if host.agent_name(live) == name:
                            await host.close(live.session_id)
