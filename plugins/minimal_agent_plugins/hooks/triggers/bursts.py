"""Changed files, gathered into bursts."""

import math
import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from time import monotonic

from attrs import define, field
from watchfiles import Change, DefaultFilter, watch

from minimal_agent_plugins.hooks.api import stable_id

MAX_BURST_SECONDS = 10
_STEP_MS = 50
_WANTED = DefaultFilter(ignore_dirs=[*DefaultFilter.ignore_dirs, ".minimal_agent", ".ruff_cache"])


@define
class Burst:
    debounce: float
    added: dict[Path, bool] = field(factory=dict)
    """Each path, and whether it appeared during the burst."""
    _quiet_at: float = math.inf
    _ends_by: float = math.inf

    def add(self, path: Path, added: bool, now: float) -> None:
        self._quiet_at, self._ends_by = now + self.debounce, min(self._ends_by, now + MAX_BURST_SECONDS)
        self.added.setdefault(path, added)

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
                files |= dict.fromkeys(self._within(path), True)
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
