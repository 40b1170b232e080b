"""What a container sees of the host. It looks at the disk, so it blocks."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from minimal_agent.tools import ToolError

from ..covers import Covering, Covers
from ..outside import writable_outside
from ..protected import survey
from ..rules import Rules


@frozen
class Mount:
    source: str
    target: str
    writable: bool
    inode: int
    """Replacing the target on the host undoes the mount, which must then be made again."""

    @property
    def flag(self) -> str:
        fields = ["type=bind", f"source={self.source}", f"target={self.target}"]
        fields += [] if self.writable else ["readonly"]
        return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)


class Scratch:
    """A session's /tmp, and what covers the hidden paths."""

    def __init__(self) -> None:
        self.covers = Covers()
        self.surveyed: dict[str, Any] = {}
        Path(self.covers.temp, "home").mkdir()
        self.no_file, self.no_folder = Path(self.covers.folder, "file"), Path(self.covers.folder, "folder")
        self.no_file.touch(mode=0)
        self.no_folder.mkdir()

    def remove(self) -> None:
        self.covers.close()


def mounts(
    rules: Rules,
    readable: Sequence[Path],
    outside: Sequence[str],
    scratch: Scratch,
    variables: Mapping[str, str],
) -> tuple[list[Mount], Covering]:
    """Each folder is at its path on the host, so that a path means the same to every tool."""
    granted = writable_outside(rules, outside)
    writable = [rules.root, *granted]
    shown = [str(each.resolve()) for each in readable if each.exists()]
    shown = [path for path in shown if not _inside(path, writable)]
    covers = scratch.covers
    found = survey(rules, granted, readable=shown, keep=[covers.folder], memory=scratch.surveyed)
    covering = covers.cover(rules, found, variables, mounts=True, hides=True)
    shown.append(covers.folder)
    read_only = [*shown, *found.read_only]
    plan = {"/tmp": _mount(covers.temp, "/tmp", writable=True)}
    # A link can lead to a protected path elsewhere, which must not be brought in for that.
    for path in (*writable, *found.pinned, *read_only):
        if _inside(path, [*writable, *shown]) and not _inside(path, found.hidden) and Path(path).exists():
            closed = _inside(path, found.read_only) or not _inside(path, writable)
            plan[path] = _mount(path, path, writable=not closed)
    for path in found.hidden:
        covered = _inside(str(Path(path).parent), found.hidden)
        if _inside(path, [*writable, *shown]) and not covered and Path(path).exists():
            cover = scratch.no_folder if Path(path).is_dir() else scratch.no_file
            plan[path] = _mount(covering.stand_ins.get(path, str(cover)), path, writable=False)
    return [plan[target] for target in sorted(plan)], covering


def _inside(path: str, folders: Sequence[str] | set[str]) -> bool:
    return any(str(each) in folders for each in (Path(path), *Path(path).parents))


def _mount(source: str, target: str, *, writable: bool) -> Mount:
    # An engine would alter such a name, and cover the wrong path.
    if not target.isprintable() or target != target.strip():
        raise ToolError(f"Nothing ran: a container cannot protect {target!r}. The user can rename it.")
    return Mount(source, target, writable, _inode(target if target != "/tmp" else source))


def _inode(path: str) -> int:
    if sys.platform != "linux":
        return os.lstat(path).st_ino
    descriptor = os.open(path, os.O_PATH)
    try:
        if Path(f"/proc/self/fd/{descriptor}").readlink() != Path(path):
            raise ToolError(f"Nothing ran: {path} changed while it was being mounted. Try again.")
        return os.fstat(descriptor).st_ino
    finally:
        os.close(descriptor)
