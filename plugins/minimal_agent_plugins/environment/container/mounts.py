"""What a container sees of the host. It looks at the disk, so it blocks."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import frozen

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import enclosing, within_any

from ..covers import Covering, Covers
from ..outside import shared_git_folder, writable_outside
from ..protected import Surveyor
from ..rules import Rules
from ..throwaway import SESSION_TEMP, Throwaway, names_in_tmp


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


def new_covers() -> Covers:
    """With the container's home in its /tmp, and what goes over a hidden path that has no stand-in."""
    covers = Covers()
    Path(covers.temp, "home").mkdir()
    Path(covers.folder, "file").touch(mode=0)
    Path(covers.folder, "folder").mkdir()
    return covers


def mounts(
    rules: Rules,
    readable: Sequence[Path],
    outside: Sequence[str],
    covers: Covers,
    variables: Mapping[str, str],
    throwaway: Throwaway | None = None,
) -> tuple[list[Mount], Covering]:
    """Each folder is at its path on the host, so that a path means the same to every tool.

    With `throwaway` they are for a read-only command, and only that folder can be written.
    """
    writable = [] if throwaway else [rules.root, *writable_outside(rules, outside)]
    shown = [str(each.resolve()) for each in readable if each.exists()]
    shown += [rules.root, *shared_git_folder(rules.root)] if throwaway else []
    shown = [path for path in shown if not within_any(path, writable)]
    found = Surveyor(rules, writable, covers.listed).survey(shown, (), covers.folder)
    covering = covers.cover(rules, found, variables, mounts=True, hides=True)
    shown.append(covers.folder)
    tops = [*writable, *shown]
    plan = {"/tmp": _mount(throwaway.path if throwaway else covers.temp, "/tmp", writable=True)}
    if throwaway:
        throwaway.fill(names_in_tmp(tops))
        covering.discarded = throwaway.discarded
        plan[SESSION_TEMP] = _mount(covers.temp, SESSION_TEMP, writable=False, on_host=covers.temp)
        pipes = {path: path for path in found.pipes if not enclosing(path, found.hidden)}
        for real, path in (pipes | throwaway.channels).items():
            plan[path] = _mount(_empty(covers, real), path, writable=False, on_host=real)
    # A link can lead to a protected path elsewhere, which must not be brought in for that.
    for path in (*tops, *found.pinned, *found.read_only):
        if within_any(path, tops) and not enclosing(path, found.hidden) and Path(path).exists():
            is_open = within_any(path, writable) and not enclosing(path, found.read_only)
            plan[path] = _mount(path, path, writable=is_open)
    for path in found.hidden:
        if within_any(path, tops) and Path(path).exists():
            plan[path] = _mount(covering.stand_ins.get(path) or _empty(covers, path), path, writable=False)
    return [plan[target] for target in sorted(plan)], covering


def _empty(covers: Covers, like: str) -> str:
    return f"{covers.folder}/{'folder' if Path(like).is_dir() else 'file'}"


def _mount(source: str, target: str, *, writable: bool, on_host: str = "") -> Mount:
    # An engine would alter such a name, and cover the wrong path.
    if not target.isprintable() or target != target.strip():
        raise ToolError(f"Nothing ran: a container cannot protect {target!r}. The user can rename it.")
    return Mount(source, target, writable, _inode(on_host or (target if target != "/tmp" else source)))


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
