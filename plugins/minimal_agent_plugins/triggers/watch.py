"""Changed files, gathered into bursts."""

import asyncio
import logging
import math
import os
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from time import monotonic, time
from typing import Any

from attrs import define, field
from watchfiles import Change, DefaultFilter, watch

from minimal_agent import MinimalAgentError
from minimal_agent.config import user_dir
from minimal_agent.errors import UnavailableError

from ..hooks.api import stable_id
from .config import Plan
from .delivery import Delivery
from .reception import FILES

MAX_PATHS = 1000
MAX_BURST_SECONDS = 10
BUSY_SECONDS = 60
"""How long a change waits for a session that cannot take it."""
_STEP_MS = 50
_WANTED = DefaultFilter(ignore_dirs=[*DefaultFilter.ignore_dirs, ".minimal_agent", ".ruff_cache"])


@define
class Burst:
    debounce: float
    added: dict[Path, bool] = field(factory=dict)
    """Each path, and whether it appeared during the burst."""
    overflowed: bool = False
    _quiet_at: float = math.inf
    _ends_by: float = math.inf

    def add(self, path: Path, added: bool, now: float) -> None:
        self._quiet_at, self._ends_by = now + self.debounce, min(self._ends_by, now + MAX_BURST_SECONDS)
        if path in self.added or len(self.added) < MAX_PATHS:
            self.added[path] = self.added.get(path, added)
        else:
            self.overflowed = True

    def is_over(self, now: float) -> bool:
        return now >= min(self._quiet_at, self._ends_by)

    def changes(self, workspace: Path, at: float) -> list[list[str]]:
        """Each is an id, a path and what happened. One version of a file has one id in any process."""
        changes = []
        for path, added in sorted(self.added.items()):
            version: object
            try:
                stat = path.lstat()
                change = "added" if added else "modified"
                version = stat.st_ino, stat.st_ctime_ns, stat.st_size
            except OSError:
                if added:  # it came and went, as an editor's scratch file does
                    continue
                change, version = "deleted", at
            shown = path.relative_to(workspace) if path.is_relative_to(workspace) else path
            name = os.fsencode(shown.as_posix()).decode(errors="replace")
            changes.append([stable_id(name, version), name, change])
        return changes


@define
class Watcher:
    """Its methods block."""

    roots: list[Path]
    folders: bool
    """Whether the roots are folders. A file is watched through its folder, since editors replace it."""
    records: list[Path]
    stop: threading.Event = field(factory=threading.Event)
    _known: set[str] = field(factory=set)
    """The files that are there. To the system, a save that replaces one adds a file."""

    def bursts(self, debounce: float) -> Generator[Burst, None, None]:
        """The first is empty, and says that the watch has begun."""
        burst, begun, touched = Burst(debounce), False, set[str]()
        self._known.update(self._existing())
        for paths in self._changes():
            for path, added in paths.items():
                touched.add(str(path))
                burst.add(path, added and str(path) not in self._known, monotonic())
            if not begun:
                begun = True
                yield Burst(debounce)
            if burst.is_over(monotonic()):
                self._known -= touched
                self._known.update(filter(os.path.lexists, touched))
                yield burst
                burst, touched = Burst(debounce), set()

    def _existing(self) -> Iterator[str]:
        if not self.folders:
            yield from filter(os.path.lexists, map(str, self.roots))
            return
        for root in self.roots:
            for folder, folders, names in os.walk(root):
                folders[:] = [name for name in folders if name not in _WANTED.ignore_dirs]
                yield from (f"{folder}{os.sep}{name}" for name in names)

    def _changes(self) -> Iterator[dict[Path, bool]]:
        """A watch ends with its folder, so a new one starts whenever a root goes or comes back."""
        before: set[Path] | None = None
        while not self.stop.is_set():
            present = self._present()
            back = present - before if before is not None else set()
            batches = watch(
                *present,
                watch_filter=None,
                debounce=_STEP_MS,
                step=_STEP_MS // 2,
                rust_timeout=_STEP_MS,
                yield_on_timeout=True,
                stop_event=self.stop,
                recursive=self.folders,
                ignore_permission_denied=True,
            )
            with closing(batches):
                for batch in batches:
                    changes = {(change, Path(name)) for change, name in batch}
                    yield self._files(changes | {(Change.added, each) for each in back})
                    back, before = set(), {each for each in present if (Change.deleted, each) not in changes}
                    if before != present or present != self._present():
                        break

    def _present(self) -> set[Path]:
        return {folder for each in self.roots if (folder := each if self.folders else each.parent).is_dir()}

    def _files(self, changes: set[tuple[Change, Path]]) -> dict[Path, bool]:
        files: dict[Path, bool] = {}
        for change, path in changes:
            if not self._wanted(path):
                continue
            if not os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` can raise
                files[path] = files.get(path, False) or change == Change.added
            elif change == Change.added:  # what it held before the watch reached it gives no event
                files |= dict.fromkeys(islice(self._within(path), MAX_PATHS + 1), True)
        return files

    def _within(self, top: Path) -> Iterator[Path]:
        for folder, folders, names in os.walk(top):
            folders[:] = [name for name in folders if self._wanted(Path(folder, name))]
            yield from filter(self._wanted, (Path(folder, name) for name in names))

    def _wanted(self, path: Path) -> bool:
        if any(path.is_relative_to(each) for each in self.records):
            return False
        return any(
            path.is_relative_to(root) and _WANTED(Change.modified, str(path.relative_to(root)))
            for root in self.roots
        )


async def run_watch(plan: Plan, delivery: Delivery, begun: asyncio.Event, *, folders: bool) -> None:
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
    burst: Burst, workspace: Path, delivery: Delivery, sending: dict[str, "asyncio.Task[None]"]
) -> None:
    at = time()
    changes = await asyncio.to_thread(burst.changes, workspace, at)
    if burst.overflowed:
        logging.getLogger("minimal_agent").warning(
            "Over %d files changed at once. The rest give no event. Narrow triggers.watch.", MAX_PATHS
        )
    data = {"changes": changes, "at": at, "limit": MAX_PATHS if burst.overflowed else None}
    for id in [id for id, task in sending.items() if task.done()]:
        del sending[id]
    while True:
        try:
            people = await delivery.people() if changes or burst.overflowed else []
            break
        except UnavailableError:  # the watch gathers later changes meanwhile
            await asyncio.sleep(1)
    for live in people:
        id = live.session_id
        sending[id] = asyncio.create_task(_send(delivery, id, data, sending.get(id)))


async def _send(
    delivery: Delivery, id: str, data: dict[str, Any], after: "asyncio.Task[None] | None"
) -> None:
    """In order for each session, and one that is held elsewhere keeps no other waiting."""
    deadline = time() + BUSY_SECONDS
    if after:
        await after
    try:
        await delivery.send(id, FILES, data, deadline - time())
    except MinimalAgentError as error:
        logging.getLogger("minimal_agent").warning("Session %s was not told of changed files: %s", id, error)
