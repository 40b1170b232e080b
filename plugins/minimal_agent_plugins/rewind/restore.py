"""Making the workspace what a snapshot says. It blocks."""

import os
import stat
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Literal

from attrs import frozen

from .excluded import RECORDS
from .git import RewindError
from .snapshots import TEMPORARY, Entry, Snapshot, stamp


@frozen
class Change:
    path: str
    action: Literal["create", "restore", "delete"]
    folder: bool = False


@frozen
class Untouched:
    """A path that differs from how it was, and that the rewind leaves as it is."""

    path: str
    reason: str


def compare(now: Snapshot, then: Snapshot) -> tuple[list[Change], list[Untouched]]:
    changes, untouched = [], {}
    # What the earlier snapshot left out may well have been there, so it is not taken for new.
    kept = {path for path in now.entries if _within(path, then.left_out)}
    occupied = {above for path in (*kept, *now.left_out) for above in _lineage(path)}
    for path in sorted(now.entries.keys() | then.entries.keys()):
        old, new = then.entries.get(path), now.entries.get(path)
        if old == new:
            continue
        if old is None:
            if path not in occupied and new:
                changes.append(Change(path, "delete", new.kind == "folder"))
        elif above := _within(path, now.left_out):
            untouched[above] = now.left_out[above].reason
        elif old.kind != "folder" and path in occupied:
            untouched[path] = "now a folder, with files that cannot be saved"
        else:
            changes.append(Change(path, "restore" if new else "create", old.kind == "folder"))
    for path, left in (then.left_out | now.left_out).items():
        if left.reason != RECORDS and then.left_out.get(path) != now.left_out.get(path):
            untouched.setdefault(path, left.reason)
    return changes, [Untouched(*each) for each in sorted(untouched.items())]


def restore(
    root: Path, changes: Sequence[Change], now: Snapshot, then: Snapshot, read: Callable[[str], bytes]
) -> None:
    """`now` must be stored. Each file is replaced whole, so a crash leaves it old or new."""
    modes: dict[Path, int] = {}

    def opened(path: str) -> Path:
        """Checks that the path is as it was saved, and makes its folder writable."""
        file = root / path
        if os.path.realpath(file.parent) != str(file.parent):
            raise RewindError(f"{path} was moved meanwhile")
        was = now.stamps.get(path) if file.is_symlink() or file.is_file() else None
        # Size and mtime only: replacing a hard link changes the ctime of its twin.
        if was and stamp(file.lstat()).split()[:2] != was.split()[:2]:
            raise RewindError(f"{path} was changed meanwhile")
        if not os.access(file.parent, os.W_OK):
            mode = modes.setdefault(file.parent, stat.S_IMODE(file.parent.stat().st_mode))
            file.parent.chmod(mode | stat.S_IRWXU)
        return file

    try:
        for path in now.leftovers:
            opened(path).unlink(missing_ok=True)
        for change in reversed(changes):
            old, new = then.entries.get(change.path), now.entries.get(change.path)
            if new and (old is None or (old.kind == "folder") != (new.kind == "folder")):
                file = opened(change.path)
                if new.kind == "folder":
                    file.rmdir()
                    modes.pop(file, None)
                else:
                    file.unlink(missing_ok=True)
        for change in changes:
            if old := then.entries.get(change.path):
                file = opened(change.path)
                if old.kind == "folder":
                    file.mkdir(mode=0o700, exist_ok=not file.is_symlink())
                    modes[file] = old.mode
                elif change.path not in now.stamps and os.path.lexists(file):
                    raise RewindError(f"{change.path} was created meanwhile")
                else:
                    _replace(file, old, read(old.blob))
    finally:
        for folder in sorted(modes, reverse=True):
            folder.chmod(modes[folder])


def _replace(file: Path, entry: Entry, data: bytes) -> None:
    temporary = file.with_name(TEMPORARY)
    try:
        if entry.kind == "link":
            temporary.symlink_to(os.fsdecode(data))
        else:
            with temporary.open("xb") as stream:
                os.fchmod(stream.fileno(), 0o600)
                stream.write(data)
                stream.flush()
                os.fchmod(stream.fileno(), entry.mode)
                os.fsync(stream.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _within(path: str, paths: Container[str]) -> str | None:
    return next((each for each in _lineage(path) if each in paths), None)
