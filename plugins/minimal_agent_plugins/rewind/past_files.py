"""The workspace's files as a past run found them and left them. It blocks, and only reads the session."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from attrs import frozen

from minimal_agent import Session
from minimal_agent.session import past_runs

from .diff import differing, file_at
from .excluded import RECORDS
from .git import RewindError
from .journal import SNAPSHOT, last_limits, other_workspace, snapshot_from
from .snapshots import DIRECTORY, Entry, Snapshot, Snapshots

_NO_SNAPSHOT = "The run took no snapshot: it changed no file, or ran without the rewind plugin."


@frozen
class CopiedFiles:
    """Where a copy's files came from."""

    source: Literal["snapshot", "later snapshot", "workspace", "none"]
    note: str
    """The same, as sentences."""
    left_out: Mapping[str, str]
    """The paths that the copy lacks, each with the reason."""


@frozen
class FileChange:
    """What became of a file. `content` is a hash, which is empty if it was deleted."""

    action: Literal["added", "changed", "deleted"]
    content: str


class PastFiles:
    """The files around the runs from `first` to `last`, which are counted from 1."""

    def __init__(self, session: Session, workspace: Path, first: int, last: int) -> None:
        self._session, self._workspace = session, workspace
        history = session.history
        runs = past_runs(history)
        self._start = runs[first - 1].before.records
        end = runs[last].before.records if last < len(runs) else history.position.records
        self._first = snapshot_from(history, self._start)
        # One that says `before` is a rewind's.
        self._is_own = bool(self._first and self._first[0] < end and "before" not in self._first[1])
        taken = history.records(SNAPSHOT)
        later = (data for at, data in taken if at >= end or (at > self._start and "before" in data))
        self._next = next(later, None)
        self._config = last_limits(history)

    def copy_to(self, folder: Path) -> CopiedFiles:
        """Make this folder, with the files from before the runs. No link in it leads out of it."""
        with self._open(self._first and self._first[1]) as (store, snapshot):
            left_out = {path: left.reason for path, left in snapshot.left_out.items()}
            left_out |= _write(store, snapshot, folder)
        left_out = {path: why for path, why in sorted(left_out.items()) if why != RECORDS}
        if self._is_own:
            return CopiedFiles("snapshot", "The files are from the run's own snapshot.", left_out)
        if self._first:
            note = "The files are from the session's next snapshot, with any edits made in between."
            return CopiedFiles("later snapshot", f"{_NO_SNAPSHOT} {note}", left_out)
        note = "The files are the workspace's as they are now, with any edits made since."
        return CopiedFiles("workspace", f"{_NO_SNAPSHOT} {note}", left_out)

    def changes(self) -> tuple[dict[str, FileChange], str]:
        """What the runs changed, and a sentence on how that is known, if it could be more than they did."""
        if not (self._is_own and self._first):
            return {}, ""
        with self._open(self._first[1]) as (_, before), self._open(self._next) as (_, after):
            until = "the next snapshot" if self._next else "now"
            note = f"The original's changes to files are those from its start until {until}, by anyone."
            return file_changes(before, after), note

    @property
    def is_until_now(self) -> bool:
        """Whether `changes` compares with the workspace as it is, for want of a later snapshot."""
        return self._next is None

    def contents(self, paths: Sequence[str]) -> dict[str, tuple[bytes, bytes]]:
        """These files at both ends of `changes`. What is no regular file there is empty."""
        if not (paths and self._first):
            return {}
        sides = []
        for record in (self._first[1], self._next):
            with self._open(record) as (store, snapshot):
                entries = {path: snapshot.entries.get(path) for path in paths}
                blobs = {path: each.blob for path, each in entries.items() if each and each.kind == "file"}
                with store.reading(blobs.values()) as read:
                    sides.append({path: read(blob) for path, blob in blobs.items()})
        return {path: (sides[0].get(path, b""), sides[1].get(path, b"")) for path in paths}

    def look_at(self, folder: Path) -> Snapshot:
        """Another folder as it is now, under the same limits, for `file_changes`."""
        with tempfile.TemporaryDirectory(prefix="minimal-agent-") as state:
            return Snapshots(folder, Path(state), None, self._config).look()

    @contextmanager
    def _open(self, record: Mapping[str, Any] | None) -> Iterator[tuple[Snapshots, Snapshot]]:
        """A recorded snapshot, or for None the workspace as it is."""
        session = self._session
        if record is None:
            with tempfile.TemporaryDirectory(prefix="minimal-agent-") as state:
                store = Snapshots(self._workspace, Path(state), session.view.records_dir, self._config)
                yield store, store.take()
            return
        if "id" not in record:
            raise RewindError(f"no snapshot was taken then: {record.get('skipped')}")
        if not self._is_own and (other := other_workspace(session.history, self._start, session.session_id)):
            raise RewindError(f"the run took no snapshot, and worked in another folder: {other}")
        stored = session.records.existing_state_dir()
        if not (stored and (stored / DIRECTORY).is_dir()):
            raise RewindError("the session's snapshots are missing")
        store = Snapshots(self._workspace, stored, session.view.records_dir, self._config)
        yield store, store.load(record["id"], 0)


def file_changes(before: Snapshot, after: Snapshot) -> dict[str, FileChange]:
    """The files that differ, apart from those that either side left out."""
    changes = {}
    for path in differing(after, before):
        old, new = file_at(before, path), file_at(after, path)
        if new:
            changes[path] = FileChange("changed" if old else "added", f"{new.blob} {new.mode & 0o100:o}")
        else:
            changes[path] = FileChange("deleted", "")
    return changes


def _write(store: Snapshots, snapshot: Snapshot, folder: Path) -> dict[str, str]:
    """Returns the links that it left out."""
    folder.mkdir(parents=True)
    links: list[str] = []
    entries: list[tuple[str, Entry]] = sorted(snapshot.entries.items())
    with store.reading(entry.blob for _, entry in entries if entry.blob) as read:
        for path, entry in entries:
            file = folder / path
            if entry.kind == "folder":
                file.mkdir()
            elif entry.kind == "file":
                with file.open("xb") as stream:
                    stream.write(read(entry.blob))
                file.chmod(entry.mode & 0o777)
        # Last, so that nothing is written through one.
        for path, entry in entries:
            if entry.kind == "link":
                target = Path(os.fsdecode(read(entry.blob)))
                if target.is_relative_to(store.workspace):
                    target = Path(os.path.relpath(target, (store.workspace / path).parent))
                (folder / path).symlink_to(target)
                links.append(path)
    root = folder.resolve()
    leaving = [path for path in links if not Path(os.path.realpath(folder / path)).is_relative_to(root)]
    for path in leaving:
        (folder / path).unlink()
    return dict.fromkeys(leaving, "a link that leads out of the workspace")
