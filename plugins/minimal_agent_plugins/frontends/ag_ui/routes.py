"""Where the agents are served. The SDK is imported at the first request."""

import asyncio
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from weakref import WeakValueDictionary

from fastapi import APIRouter, Request, Response

from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.files import replace_file
from minimal_agent_plugins._shared.sdks import import_with_sdk
from minimal_agent_plugins.server.api import AgentName, Hosted
from minimal_agent_plugins.server.live.api import OwnerHost

router = APIRouter(tags=["AG-UI"])
_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


@router.post("/ag-ui/{agent}")
async def run(name: AgentName, host: Hosted, request: Request) -> Response:
    """Takes a `RunAgentInput`, and streams its events."""
    runs = await import_with_sdk(f"{__package__}.runs", "AG-UI", "a2a")
    given = await off_loop(runs.Input, await request.body())
    response: Response = runs.Run(host, await _session_for(host, name, given.run.thread_id), given).response()
    return response


async def _session_for(host: OwnerHost, agent: str, thread_id: str) -> str:
    """A client names its threads, and we name sessions. One small file joins each pair."""
    manager = host.agents[agent].session_manager
    folder = manager.base_dir / ".threads"
    shared = folder / _key(agent, thread_id)
    path = folder / _key(agent, thread_id, host.owner) if host.owner else shared
    async with _locks.setdefault(path, asyncio.Lock()):
        if not manager.store.makes_folders:
            return await _by_metadata(host, agent, shared.name)
        if session_id := await _known(host, path):
            return session_id
        # A thread that began in the shared space goes on once its session is assigned to this owner.
        session_id = await _known(host, shared) or (await host.create(agent)).session_id
        await off_loop(_keep, path, session_id)
        return session_id


async def _by_metadata(host: OwnerHost, agent: str, key: str) -> str:
    """With no folder for that file, the session itself names its thread."""
    for _, meta in await host.list_sessions():
        if meta.thread == key and not meta.forked_from:
            return meta.session_id
    session = (await host.create(agent)).session
    async with session.held():
        await off_loop(lambda: session.adopt(thread=key))
    return session.session_id


def _key(*parts: str) -> str:
    return sha256(repr(parts).encode()).hexdigest()


async def _known(host: OwnerHost, path: Path) -> str | None:
    with suppress(FileNotFoundError):  # the file, or the session that it names
        return (await host.locate(await off_loop(path.read_text)))[1].session_id
    return None


def _keep(path: Path, session_id: str) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    (path.parent / ".gitignore").write_text("*\n")
    replace_file(path, session_id.encode())
