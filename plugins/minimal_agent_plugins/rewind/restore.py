"""Making the workspace what a snapshot says. It blocks."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from minimal_agent_plugins._shared.paths import lineage, parent_of

from .changes import Comparison
from .git import RewindError
from .listing import TEMPORARY
from .snapshots import Entry, Snapshot
from .stamps import stamp_of


def restore(
    root: Path, comparison: Comparison, now: Snapshot, then: Snapshot, read: Callable[[str], bytes]
) -> None:
    """`now` must be stored. Each file is replaced whole, so a crash leaves it old or new."""
    modes: dict[Path, int] = {}
    changes = [change for change in comparison.changes if not change.source]

    def opened(path: str) -> Path:
        """Checks that the path is as it was saved, and makes its folder writable."""
        file = root / path
        if os.path.realpath(file.parent) != str(file.parent):
            raise RewindError(f"{path} was moved meanwhile")
        was = now.stamps.get(path) if file.is_symlink() or file.is_file() else None
        # Size and mtime only: replacing a hard link changes the ctime of its twin.
        if was and stamp_of(file.lstat())[1:3] != was[1:3]:
            raise RewindError(f"{path} was changed meanwhile")
        if not os.access(file.parent, os.W_OK):
            mode = modes.setdefault(file.parent, stat.S_IMODE(file.parent.stat().st_mode))
            file.parent.chmod(mode | stat.S_IRWXU)
        return file

    def move(source: str, target: str) -> None:
        for path in reversed(list(lineage(parent_of(target)))):
            if not os.path.lexists(root / path):
                opened(path).mkdir(mode=0o700)
                modes[root / path] = (then.entries.get(path) or then.unsaved.traces[path]).mode
        if os.path.lexists(root / target):
            raise RewindError(f"{target} was created meanwhile")
        opened(source).rename(opened(target))

    try:
        for path in now.leftovers:
            opened(path).unlink(missing_ok=True)
        for change in comparison.changes:
            if change.source:
                move(change.source, change.path)
        for change in reversed(changes):
            old, new = comparison.wanted.get(change.path), now.entries.get(change.path)
            if new and (old is None or (old.kind == "folder") != (new.kind == "folder")):
                file = opened(change.path)
                if new.kind == "folder":
                    file.rmdir()
                    modes.pop(file, None)
                else:
                    file.unlink(missing_ok=True)
        for change in changes:
            if old := comparison.wanted.get(change.path):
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
