"""Which of a workspace's paths a snapshot saves, and which it leaves out. It blocks."""

import os
import stat
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from minimal_agent.session import IN_STORE_FILE

from .config import RewindConfig
from .excluded import IGNORED, RECORDS, SECRETS, Ignores, naming_rules, off_limits, with_ignore_file
from .git import Git, RewindError
from .known import digest
from .stamps import Stamp, stamps_in

TEMPORARY = ".minimal-agent-rewind.tmp"
MOVED = "moved by a rewind"
UNREADABLE = "could not be read"
MB = 1_000_000
_KIND_BITS = 0o170000
_SAVED_KINDS = (stat.S_IFREG, stat.S_IFLNK)


class LeftOut(NamedTuple):
    reason: str
    stamp: str
    """Tells whether a file has changed since."""


class _Folder(NamedTuple):
    path: str
    """Absolute, with a slash at its end."""
    children: dict[str, Stamp]
    ignores: Ignores
    rules: str
    """A digest of all the rules that hold in it."""
    key: str
    """A digest of those and of the names that they are applied to."""


class Listing:
    """`also` are paths to save even if ignored or secret, and `without` paths to leave out."""

    def __init__(
        self,
        git: Git,
        root: Path,
        records: str | None,
        config: RewindConfig,
        also: Container[str],
        without: Container[str],
    ) -> None:
        self._git, self._root, self._records, self._config = git, root, records, config
        self._also, self._without = also, without
        self._prefix = f"{str(root).rstrip('/')}/"
        self._linked_env = os.path.realpath(root / ".env")
        self.saved: dict[str, Stamp] = {}
        """In an order that only their paths decide. A folder's stamp has nothing but its mode."""
        self.size = 0
        self.left_out: dict[str, LeftOut] = {}
        self.leftovers: list[str] = []
        self.names: dict[str, dict[str, str]] = {}
        """As `Known.names`."""

    def fill(self, known: dict[str, dict[str, str]]) -> None:
        """It goes level by level, and asks git once for each, about the folders that are not `known`."""
        ignores = Ignores.around(self._git, self._root)
        rules = digest(naming_rules(self._root), self._root.stat().st_ino, self._linked_env)
        level = [self._open(self._prefix, ignores, digest(rules, ignores.rules_above(self._root)))]
        while level:
            self._judge_names([folder for folder in level if folder.key not in known])
            below = []
            for folder in level:
                excluded = self.names.setdefault(folder.key, known.get(folder.key, {}))
                for path in self._sort(folder, excluded):
                    below.append(self._open(path, folder.ignores, folder.rules))
            level = below

    def _open(self, path: str, ignores: Ignores, rules: str) -> _Folder:
        self._git.time_left()
        children = stamps_in(path)
        if ".git" in children and path != self._prefix:
            ignores = Ignores(self._git, Path(path))
            rules = digest(rules, ignores.rules_above(Path(path)))
        if ".gitignore" in children:
            rules = with_ignore_file(rules, path)
        key = digest(rules, path, list(children), [stamp[0] for stamp in children.values()])
        return _Folder(path, children, ignores, rules, key)

    def _judge_names(self, folders: list[_Folder]) -> None:
        asked: dict[Ignores, list[str]] = {}
        for folder in folders:
            asked.setdefault(folder.ignores, []).extend(folder.path + name for name in folder.children)
        ignored = {path for ignores, paths in asked.items() for path in ignores.matching(paths)}
        for folder in folders:
            self._git.time_left()
            excluded = self.names[folder.key] = {}
            for name, stamp in folder.children.items():
                path, is_folder = folder.path + name, stat.S_ISDIR(stamp[0])
                is_env = path == self._linked_env and not is_folder  # what .env links to, under whatever name
                if reason := off_limits("/.env" if is_env else path, is_folder):
                    excluded[name] = reason
                elif path in ignored:
                    excluded[name] = IGNORED

    def _sort(self, folder: _Folder, excluded: dict[str, str]) -> list[str]:
        """Saves each child or leaves it out. Returns the folders to enter."""
        inside, config, below = folder.path[len(self._prefix) :], self._config, []
        largest = int(config.max_file_mb * MB)
        for name, stamp in folder.children.items():
            path, size, kind = inside + name, stamp[1], stamp[0] & _KIND_BITS
            is_folder, reason = kind == stat.S_IFDIR, None
            if is_folder:
                reason = self._unfit_folder(folder.path + name)
            elif name == TEMPORARY:
                self.leftovers.append(path)
                continue
            elif kind not in _SAVED_KINDS:
                reason = "not a regular file"
            elif size > largest:
                reason = f"over {config.max_file_mb:g} MB"
            if path in self._without:
                reason = MOVED
            elif name in excluded:
                reason = self._by_name(folder.ignores, path, excluded[name], reason)
            if reason:
                self.left_out[path] = LeftOut(reason, "" if is_folder else f"{size} {stamp[2]}")
            elif is_folder:
                self.saved[path] = stamp[0], 0, 0, 0, 0
                below.append(f"{folder.path}{name}/")
            else:
                self.saved[path] = stamp
                self.size += size
        if len(self.saved) > config.max_files:
            raise RewindError(f"the workspace has over {config.max_files:,} files (rewind.max_files)")
        if self.size > config.max_total_mb * MB:
            raise RewindError(f"the workspace has over {config.max_total_mb:g} MB (rewind.max_total_mb)")
        return below

    def _by_name(self, ignores: Ignores, path: str, rule: str, unfit: str | None) -> str | None:
        """Why a path that a rule excludes is left out, if it is."""
        if rule == IGNORED:
            is_wanted = path in self._also or ignores.is_tracked(self._prefix + path)
            return unfit or (None if is_wanted else IGNORED)
        if rule == SECRETS and path in self._also:  # a file tool was allowed to change it
            return unfit
        return rule

    def _unfit_folder(self, path: str) -> str | None:
        holds_records = os.access(f"{path}/{IN_STORE_FILE}", os.F_OK) or (
            os.access(f"{path}/messages.jsonl", os.F_OK) and os.access(f"{path}/calls.jsonl", os.F_OK)
        )
        if holds_records or path == self._records:
            return RECORDS
        return None if os.access(path, os.R_OK | os.X_OK) else UNREADABLE
