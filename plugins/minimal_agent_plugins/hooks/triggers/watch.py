"""Telling the open sessions of changed files."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import time

from minimal_agent import MinimalAgentError
from minimal_agent.config import user_dir
from minimal_agent.errors import UnavailableError
from minimal_agent_plugins._shared.log import log

from .bursts import Burst, Watcher
from .config import ConfiguredTriggers
from .delivery import Delivery
from .reception import FILES

BUSY_SECONDS = 60
"""How long a change waits for a session that cannot take it."""
BATCH = 1000
"""Changes in one signal. A session takes each without a pause, so other work gets in between them."""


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
    for id in [id for id, task in sending.items() if task.done()]:
        del sending[id]
    while True:
        try:
            sessions = await delivery.user_sessions() if changes else []
            break
        except UnavailableError:  # the watch gathers later changes meanwhile
            await asyncio.sleep(1)
    for live in sessions:
        id = live.session_id
        sending[id] = asyncio.create_task(_send(delivery, id, changes, at, sending.get(id)))


async def _send(
    delivery: Delivery, id: str, changes: list[list[str]], at: float, after: asyncio.Task[None] | None
) -> None:
    """In order for each session, and one that is held elsewhere keeps no other waiting."""
    deadline = time() + BUSY_SECONDS
    if after:
        await after
    try:
        for start in range(0, len(changes), BATCH):
            data = {"changes": changes[start : start + BATCH], "at": at}
            await delivery.send(id, FILES, data, deadline - time())
    except MinimalAgentError as error:
        log.warning("Session %s was not told of changed files: %s", id, error)
