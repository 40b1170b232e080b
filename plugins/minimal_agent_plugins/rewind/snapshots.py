"""Reading a workspace into a snapshot, and a snapshot back from the store. All of it blocks."""

import json
import os
import stat
import time
from collections.abc import Callable, Container
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from attrs import Factory, define

from minimal_agent.session import IN_STORE_FILE
from minimal_agent_plugins._shared.paths import enclosing, parent_of

from .config import RewindConfig
from .excluded import RECORDS, SECRETS, Ignores, is_managed, off_limits
from .git import Git, RewindError, blob_id
from .unsaved import Fingerprint, Inventory, read_start, take_inventory

TEMPORARY = ".minimal-agent-rewind.tmp"
MOVED = "moved by a rewind"
MB = 1_000_000
# A file can change again within one tick of a coarse clock, and keep its times.
_SETTLED_NS = 2_000_000_000


class Entry(NamedTuple):
    kind: Literal["file", "link", "folder"]
    mode: int
    blob: str = ""


class LeftOut(NamedTuple):
    reason: str
    stamp: str
    """Tells whether a file has changed since."""


@define
class Snapshot:
    entries: dict[str, Entry] = Factory(dict)
    left_out: dict[str, LeftOut] = Factory(dict)
    """Each stands for all that is below it too."""
    unsaved: Inventory = Factory(Inventory)
    stamps: dict[str, str] = Factory(dict)
    """Of the files as they were read. These and the rest are not stored."""
    leftovers: list[str] = Factory(list)
    id: str = ""


def stamp(info: os.stat_result) -> str:
    return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {info.st_ino}"


def guard(state_dir: Path) -> AbstractContextManager[object]:
    """Keeps a fork from copying the store while it is being written."""
    from filelock import FileLock

    return FileLock(state_dir / "rewind.lock", timeout=60, mode=0o600)


class Snapshots:
    def __init__(self, workspace: Path, state_dir: Path, records: Path | None, config: RewindConfig) -> None:
        self.workspace = workspace.resolve()
        self._state_dir, self.config = state_dir, config
        self._records = str(records.resolve()) if records else None
        self._cache = state_dir / "rewind.git" / "stamps.json"

    def git(self) -> Git:
        return Git(self._cache.parent, self.workspace, self.config.max_seconds)

    def look(self, also: Container[str] = (), without: Container[str] = ()) -> Snapshot:
        """The workspace now, with nothing stored. `also` are paths to take even if ignored or secret."""
        return self._scan(self.git(), also, without, {}, lambda data: None)[0]

    def take(self, also: Container[str] = (), without: Container[str] = ()) -> Snapshot:
        with guard(self._state_dir):
            git, known = self.git(), {}
            with suppress(OSError, ValueError):
                known = json.loads(self._cache.read_bytes())
            with git.storing() as store:
                snapshot, known = self._scan(git, also, without, known, store)
                reasons = {path: left.reason for path, left in snapshot.left_out.items()}
                unsaved = snapshot.unsaved = take_inventory(self.workspace, reasons, git.time_left)
                inventory = json.dumps([unsaved.traces, unsaved.unlisted], sort_keys=True).encode()
                parts = [snapshot.entries, snapshot.left_out, blob_id(inventory), unsaved.time_ns]
                listing = json.dumps(parts, sort_keys=True).encode()
                store(inventory)
                store(listing)
            snapshot.id = blob_id(listing)
            self._cache.write_text(json.dumps(known))
        return snapshot

    def store(self, data: bytes) -> str:
        """Returns its id."""
        with guard(self._state_dir), self.git().storing() as store:
            store(data)
        return blob_id(data)

    def load(self, id: str, not_before_ns: int, no_secrets: Container[str] = ()) -> Snapshot:
        """`not_before_ns` stands in for the time of a snapshot that has no inventory.

        The paths in `no_secrets` are kept whatever their names.
        """
        entries, left_out, *more = self._json(id)
        found = Snapshot(
            {path: Entry(*each) for path, each in entries.items()},
            {path: LeftOut(*each) for path, each in left_out.items()},
            id=id,
        )
        if more:
            traces, unlisted = self._json(more[0])
            found.unsaved = Inventory(
                {path: Fingerprint(*each) for path, each in traces.items()}, unlisted, more[1]
            )
        else:
            found.unsaved = _inventory_from_stamps(found.left_out, not_before_ns)
        check_paths(found)
        # More names may count as secrets today than when it was taken.
        for path, entry in sorted(found.entries.items()):
            if enclosing(path, found.left_out):
                del found.entries[path]
            elif path not in no_secrets and off_limits(f"{self.workspace}/{path}", entry.kind == "folder"):
                del found.entries[path]
                found.left_out[path] = LeftOut(SECRETS, "")
        return found

    def _json(self, id: str) -> Any:
        with self.git().reading([id]) as read:
            return json.loads(read(id))

    def _scan(
        self,
        git: Git,
        also: Container[str],
        without: Container[str],
        known: dict[str, Any],
        store: Callable[[bytes], object],
    ) -> tuple[Snapshot, dict[str, Any]]:
        settled = time.time_ns() - _SETTLED_NS
        found, files = self._list(git, also, without)
        cache = {}
        for path, info in files.items():
            git.time_left()
            found.stamps[path] = now = stamp(info)
            was, blob = known.get(path, (None, ""))
            if was != now:
                try:
                    data = read_entry(f"{self.workspace}/{path}", info)
                except OSError:
                    found.left_out[path] = LeftOut("could not be read", "")
                    continue
                blob = blob_id(data)
                store(data)
            if max(info.st_ctime_ns, info.st_mtime_ns) < settled:
                cache[path] = now, blob
            is_link = stat.S_ISLNK(info.st_mode)
            found.entries[path] = (
                Entry("link", 0, blob) if is_link else Entry("file", stat.S_IMODE(info.st_mode), blob)
            )
        return found, cache

    def _list(
        self, git: Git, also: Container[str], without: Container[str]
    ) -> tuple[Snapshot, dict[str, os.stat_result]]:
        """The folders, and the files to read. It goes level by level, and asks git once for each."""
        root, config = self.workspace, self.config
        if not root.is_dir():
            raise RewindError(f"the workspace {root} is not a folder")
        found, files, size = Snapshot(), dict[str, os.stat_result](), 0
        start, linked_env = len(str(root).rstrip("/")) + 1, os.path.realpath(root / ".env")
        pending = [(Ignores.around(git, root), [str(root)])]
        while pending:
            ignores, folders = pending.pop()
            children: list[os.DirEntry[str]] = []
            for folder in folders:
                with os.scandir(folder) as each:
                    for child in each:
                        git.time_left()
                        children.append(child)
            ignored, below = ignores.among([child.path for child in children]), []
            for child in children:
                git.time_left()
                path = child.path[start:]
                try:
                    info = child.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                is_folder = stat.S_ISDIR(info.st_mode)
                if child.name == TEMPORARY and not is_folder:
                    found.leftovers.append(path)
                    continue
                reason = MOVED if path in without else self._reason(child.path, info, linked_env)
                if reason == SECRETS and path in also:  # a file tool was allowed to change it
                    reason = None
                if reason or (child.path in ignored and path not in also):
                    when = "" if is_folder else f"{info.st_size} {info.st_mtime_ns}"
                    found.left_out[path] = LeftOut(reason or "ignored by git", when)
                elif not is_folder:
                    files[path], size = info, size + info.st_size
                else:
                    found.entries[path] = Entry("folder", stat.S_IMODE(info.st_mode))
                    if os.path.lexists(f"{child.path}/.git"):
                        pending.append((Ignores(git, Path(child.path)), [child.path]))
                    else:
                        below.append(child.path)
                if len(files) + len(found.entries) > config.max_files:
                    raise RewindError(f"the workspace has over {config.max_files:,} files (rewind.max_files)")
                if size > config.max_total_mb * MB:
                    raise RewindError(
                        f"the workspace has over {config.max_total_mb:g} MB (rewind.max_total_mb)"
                    )
            pending += [(ignores, below)] if below else []
        return found, files

    def _reason(self, path: str, info: os.stat_result, linked_env: str) -> str | None:
        is_folder = stat.S_ISDIR(info.st_mode)
        is_env = path == linked_env and not is_folder  # what .env links to, under whatever name
        if reason := off_limits("/.env" if is_env else path, is_folder):
            return reason
        if is_folder:
            if (
                path == self._records
                or os.path.lexists(f"{path}/{IN_STORE_FILE}")
                or all(os.path.lexists(f"{path}/{name}") for name in ("messages.jsonl", "calls.jsonl"))
            ):
                return RECORDS
            return None if os.access(path, os.R_OK | os.X_OK) else "could not be read"
        if not (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)):
            return "not a regular file"
        if info.st_size > self.config.max_file_mb * MB:
            return f"over {self.config.max_file_mb:g} MB"
        return None


def _inventory_from_stamps(left_out: dict[str, LeftOut], time_ns: int) -> Inventory:
    """For the first format, which has a size and a time for a file, and nothing for a folder."""
    found = Inventory(time_ns=time_ns)
    for path, left in left_out.items():
        size, mtime_ns = map(int, left.stamp.split()) if left.stamp else (0, 0)
        found.traces[path] = Fingerprint(not left.stamp, 0o700, 0, size, mtime_ns)
        if not left.stamp and left.reason != RECORDS:
            found.unlisted.append(path)
    return found


def check_paths(snapshot: Snapshot) -> None:
    """A session's folder may have come from anywhere."""
    folders = {"", *(path for path, entry in snapshot.entries.items() if entry.kind == "folder")}
    for path in (*snapshot.entries, *snapshot.unsaved.traces):
        misplaced = path in snapshot.entries and (is_managed(path) or parent_of(path) not in folders)
        if misplaced or {"", ".", ".."}.intersection(path.split("/")):
            raise RewindError(f"the snapshot names {path!r}, which a rewind may not write")


def read_entry(path: str, info: os.stat_result) -> bytes:
    if stat.S_ISLNK(info.st_mode):  # on some file systems, its size is not its target's length
        return os.readlink(os.fsencode(path))  # noqa: PTH115
    data = read_start(path, info.st_mode, info.st_size + 1)
    if len(data) != info.st_size:
        raise OSError("It is being written.")
    return data
