"""Finds what must be kept from a command. It looks at the disk, so it blocks."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from attrs import Factory, define

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import lineage, outermost, parent_of, within, within_any

from . import disk
from .names import CREDENTIALS, SECRET, TELLING_FOLDER
from .rules import Rules

MAX_SECONDS = 30
MAX_PROTECTED = 1500
_SETTINGS = frozenset({"minimal_agent.toml", ".minimal_agent", ".mcp.json", ".gitconfig"})
_GIT_RUNS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
_GIT_REFERS = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\n#;]*[^"\s#;])', re.IGNORECASE | re.MULTILINE)
_MAX_READ = 2 * 1024 * 1024


@define
class Survey:
    """Absolute paths that exist, with no links in them."""

    hidden: set[str] = Factory(set)
    """Files and folders that may not be read."""
    secrets: set[str] = Factory(set)
    """Those of them that are hidden only for their names."""
    read_only: set[str] = Factory(set)
    pinned: set[str] = Factory(set)
    """Folders that may be written but not renamed, since they hold one of the others."""
    fixed: dict[str, str | None] = Factory(dict)
    """What no mount can hold in place: links with their targets, and names that must stay free."""
    pipes: set[str] = Factory(set)
    """Named pipes, which can be written even on a read-only mount."""

    def restore(self) -> list[str]:
        """Undo changes to `fixed`, setting aside what took their place. Returns the paths."""
        changed = []
        for name, target in self.fixed.items():
            path = Path(name)
            with suppress(OSError):
                if os.path.lexists(path) and not (path.is_symlink() and os.readlink(path) == target):  # noqa: PTH115
                    path.rename(f"{path}.refused-{os.urandom(3).hex()}")
                    changed.append(name)
                if target and not path.is_symlink():
                    path.symlink_to(target)
        return changed


@define
class ListedFolder:
    stamp: tuple[int, int] | None
    folders: list[str] = Factory(list)
    notable: list[str] = Factory(list)
    """Judged anew each time, since a link's target or a file's content changes unseen."""
    is_git: bool = False


class Surveyor:
    """For one survey. `memory` is kept between them, so that an unchanged folder costs one stat."""

    def __init__(self, rules: Rules, writable: list[str], memory: dict[str, ListedFolder]) -> None:
        self._rules, self._writable, self._memory = rules, writable, memory
        self._found = Survey()

    def survey(self, readable: Sequence[str], shallow: Sequence[str], read_only: str) -> Survey:
        """What is protected where a command may write or read. The folder `read_only` is protected too.

        In a `shallow` folder, only the top level and the user's denied paths are looked at.
        """
        found, deep = self._found, [*self._writable, *readable]
        for top in shallow:
            for path in self._list(top).notable if Path(top).is_dir() else ():
                self._judge(path)
        for top in deep:
            if top != self._rules.root:
                self._judge(top)
            if Path(top).is_dir():
                self._walk(top)
        tops = [*deep, *shallow]
        self._denied(shallow)
        for path in (*self._rules.installation, read_only):
            self._keep(path)
        found.hidden = set(outermost(path for path in found.hidden if within_any(path, tops)))
        found.secrets &= found.hidden
        found.read_only = set(outermost([*filter(self._is_writable, found.read_only), *found.hidden]))
        found.read_only -= found.hidden
        for path in (*found.hidden, *found.read_only, *found.fixed):
            found.pinned.update(filter(self._is_writable, lineage(parent_of(path))))
        found.pinned -= set(outermost(self._writable))
        if len(found.hidden) + len(found.read_only) + len(found.pinned) > MAX_PROTECTED:
            raise ToolError(f"Over {MAX_PROTECTED} paths need protecting. Work in a smaller folder.")
        return found

    def channels(self, top: str) -> set[str]:
        """The sockets and named pipes below a folder, and the folders that cannot be searched for them."""
        found, pending = set(), [top]
        while pending:
            listed = self._list(pending.pop())
            pending += listed.folders
            for path in map(Path, listed.notable):
                if not path.is_symlink() and (path.is_socket() or path.is_fifo()):
                    found.add(str(path))
        return found | self._found.hidden

    def _denied(self, shallow: Sequence[str]) -> None:
        """The user's own rules bind at any depth, also in folders that are not walked."""
        for place, deep in self._rules.denied_places():
            self._judge(place)
            real = os.path.realpath(place)
            if not (deep and Path(real).is_dir()):
                continue
            if within_any(real, shallow):
                self._walk(place)
            else:
                for top in outermost(top for top in shallow if within(top, real) and Path(top).is_dir()):
                    self._walk(os.path.normpath(f"{place}/{os.path.relpath(top, real)}"))

    def _is_writable(self, path: str) -> bool:
        return within_any(path, self._writable)

    def _walk(self, top: str) -> None:
        pending, deadline = [top], time.monotonic() + MAX_SECONDS
        while pending:
            if time.monotonic() > deadline:
                raise ToolError(f"{top} is too large to check for secrets. Work in a smaller folder.")
            folder = pending.pop()
            listed = self._list(folder)
            for path in listed.notable:
                self._judge(path)
            if listed.is_git and self._is_writable(folder):
                self._git(folder)
            pending += (each for each in listed.folders if each not in self._found.hidden)

    def _list(self, folder: str) -> ListedFolder:
        try:
            status = os.stat(folder)  # noqa: PTH116
            if (known := self._memory.get(folder)) and known.stamp == (status.st_ino, status.st_ctime_ns):
                return known
            listed = ListedFolder(disk.stamp(status))
            with os.scandir(f"{folder}/.") as entries:  # the dot fails unless it can be entered too
                self._sort(folder, list(entries), listed)
        except FileNotFoundError:
            return ListedFolder(None)
        except OSError:
            # Its owner could open it up again, and nobody knows what is in it.
            self._found.hidden.add(folder)
            return ListedFolder(None)
        self._memory[folder] = listed
        return listed

    def _sort(self, folder: str, entries: list[os.DirEntry[str]], listed: ListedFolder) -> None:
        tail, rules = folder[folder.rfind("/") :], self._rules
        holds_credentials = CREDENTIALS.pattern.search(folder)
        telling = tail if TELLING_FOLDER.pattern.search(tail) else ""
        may_read = rules.may_read_in(folder)
        for entry in entries:
            path, name = f"{folder.rstrip('/')}/{entry.name}", entry.name.lower()
            if is_folder := entry.is_dir(follow_symlinks=False):
                listed.folders.append(path)
            if (
                name in _SETTINGS
                or name == ".git"
                or holds_credentials
                or SECRET.pattern.search(f"{telling}/{name}")
                or (is_folder and (not may_read(entry.name) or path.endswith("/.minimal_agent/sessions")))
                or not (is_folder or entry.is_symlink() or entry.is_file())
                or rules.denies_writing(path)
                or (is_folder and path.endswith("/.config/git"))
            ):
                listed.notable.append(path)
        names = {entry.name for entry in entries}
        listed.is_git = tail == "/.git" or ("HEAD" in names and bool(names & {"objects", "commondir"}))

    def _is_secret(self, path: str) -> bool:
        return not self._rules.may_read(path) or path.endswith("/.minimal_agent/sessions")

    def _judge(self, path: str) -> None:
        name, real = path.rpartition("/")[2].lower(), os.path.realpath(path)
        if not os.path.exists(real):  # noqa: PTH110
            return
        if real == path and Path(path).is_fifo():
            self._found.pipes.add(path)
        if self._is_secret(path) or (path not in self._writable and Path(path).is_socket()):
            self._found.hidden.add(real)
            if not (any(map(self._rules.denies_reading, (path, real))) or Path(path).is_socket()):
                self._found.secrets.add(real)
        elif (
            name in _SETTINGS
            or path.endswith("/.config/git")
            or self._rules.denies_writing(path)
            or (name == ".git" and not Path(path).is_dir())
        ):
            self._keep(path)
        elif name == ".git" and real != path:
            self._found.fixed[path] = os.readlink(path)  # noqa: PTH115

    def _keep(self, path: str) -> None:
        if Path(path).is_symlink() and self._is_writable(path):
            self._found.fixed[path] = os.readlink(path)  # noqa: PTH115
        if os.path.exists(path):  # noqa: PTH110
            self._found.read_only.add(os.path.realpath(path))

    def _git(self, folder: str) -> None:
        """A repository's own folder, a submodule's or a worktree's."""
        git = Path(folder)
        if not os.path.lexists(git / "commondir"):
            with suppress(OSError):  # only what exists can be made read-only
                (git / "hooks").mkdir()
        for name in _GIT_RUNS:
            if os.path.lexists(git / name):
                self._keep(f"{folder}/{name}")
            elif (git / "HEAD").exists():
                self._found.fixed[f"{folder}/{name}"] = None
        with suppress(OSError), os.scandir(git / "hooks") as hooks:
            self._found.read_only.update(
                os.path.realpath(hook) for hook in hooks if hook.is_symlink() and hook.is_file()
            )
        config = disk.head(f"{folder}/config", _MAX_READ, self._rules.root) or b""
        for key, value in _GIT_REFERS.findall(os.fsdecode(config)):
            start = git if key.lower() == "path" else git.parent
            path = os.path.normpath(start / os.path.expanduser(value))  # noqa: PTH111
            if path not in self._writable:
                self._keep(path)
