"""A client names its threads, and we name sessions. One small file joins each pair."""

import asyncio
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from weakref import WeakValueDictionary

from minimal_agent.plugins import off_loop
from minimal_agent.session import InvalidSessionIdError, SessionNotFoundError
from minimal_agent_plugins.server.live.api import Host

_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


async def session_for(host: Host, agent: str, thread_id: str) -> str:
    key = sha256(repr((agent, thread_id)).encode()).hexdigest()
    path = host.agents[agent].session_manager.base_dir / ".threads" / key
    async with _locks.setdefault(path, asyncio.Lock()):
        with suppress(FileNotFoundError, SessionNotFoundError, InvalidSessionIdError):
            return (await host.locate(await off_loop(path.read_text)))[1].session_id
        session_id = (await host.create(agent)).session_id
        await off_loop(_keep, path, session_id)
        return session_id


def _keep(path: Path, session_id: str) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    (path.parent / ".gitignore").write_text("*\n")
    with path.open("w") as file:
        print(session_id, end="", file=file, flush=True)
        os.fsync(file.fileno())
