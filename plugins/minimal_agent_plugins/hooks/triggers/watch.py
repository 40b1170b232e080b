"""Telling the open sessions of changed files."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import time
from typing import Any

from minimal_agent import MinimalAgentError
from minimal_agent.config import user_dir
from minimal_agent.errors import UnavailableError
from minimal_agent_plugins._shared.log import log

from .bursts import MAX_PATHS, Burst, Watcher
from .config import ConfiguredTriggers
from .delivery import Delivery
from .reception import FILES

BUSY_SECONDS = 60
"""How long a change waits for a session that cannot take it."""


async def run_watch(
    plan: ConfiguredTriggers, delivery: Delivery, begun: asyncio.Event, *, folders: bool
) -> None:
    def prepare() -> Watcher:
        records = [user_dir(), *(each.session_manager.base_dir for each in delivery.host.agents.values())]
        dirs = [each for each in plan.watch if each.is_dir()]
        files = [each for each in plan.watch if not any(map(each.is_relative_to, dirs))]
        return Watcher(dirs if folders else files, folders, [each.resolve() for each in records])

    watcher = await asyncio.to_thread(prepare)
    if not watcher.roots:
        begun.set()
        return
    bursts, thread = watcher.bursts(plan.debounce), ThreadPoolExecutor(1, "watch")
    sending: dict[str, asyncio.Task[None]] = {}
    try:
        while burst := await asyncio.wrap_future(thread.submit(next, bursts, None)):
            begun.set()
            if burst.added:
                await _tell(burst, plan.workspace, delivery, sending)
    finally:
        for task in sending.values():
            task.cancel()
        await asyncio.gather(*sending.values(), return_exceptions=True)
        watcher.stop.set()
        await asyncio.wrap_future(thread.submit(bursts.close))
        thread.shutdown(wait=False)


async def _tell(
    burst: Burst, workspace: Path, delivery: Delivery, sending: dict[str, asyncio.Task[None]]
) -> None:
    at = time()
    changes = await asyncio.to_thread(burst.changes, workspace, at)
    if burst.overflowed:
        log.warning(
            "Over %d files changed at once. The rest give no event. Narrow triggers.watch.", MAX_PATHS
        )
    data = {"changes": changes, "at": at, "limit": MAX_PATHS if burst.overflowed else None}
    for id in [id for id, task in sending.items() if task.done()]:
        del sending[id]
    while True:
        try:
            sessions = await delivery.user_sessions() if changes or burst.overflowed else []
            break
        except UnavailableError:  # the watch gathers later changes meanwhile
            await asyncio.sleep(1)
    for live in sessions:
        id = live.session_id
        sending[id] = asyncio.create_task(_send(delivery, id, data, sending.get(id)))


async def _send(delivery: Delivery, id: str, data: dict[str, Any], after: asyncio.Task[None] | None) -> None:
    """In order for each session, and one that is held elsewhere keeps no other waiting."""
    deadline = time() + BUSY_SECONDS
    if after:
        await after
    try:
        await delivery.send(id, FILES, data, deadline - time())
    except MinimalAgentError as error:
        log.warning("Session %s was not told of changed files: %s", id, error)
