"""What a snapshot leaves out: secrets, records, repositories' insides and what git ignores."""

import os
import tempfile
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from minimal_agent_plugins._shared.files import repository_top
from minimal_agent_plugins.environment.api import SECRET, holds_secrets

from .git import Git
from .known import digest
from .stamps import read_whole, stamp_of

_REPOSITORIES = frozenset({".git", ".hg", ".svn", ".jj"})
_MANAGED = _REPOSITORIES | {".minimal_agent"}
_GENERATED = frozenset(
    {"node_modules", "__pycache__", ".venv", "venv", ".tox", ".cache", ".next", "build", "dist", "target"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".gradle"}
)
IGNORED = "ignored by git"
RECORDS = "session records"
SECRETS = "may hold secrets"


def off_limits(path: str, is_folder: bool) -> str | None:
    """Why this absolute path is never saved or restored, going by its name."""
    name = path.rpartition("/")[2].casefold()
    if name == ".minimal_agent":
        return RECORDS
    if name in _REPOSITORIES:
        return "a repository's own data"
    return SECRETS if holds_secrets(path, is_folder) else None


def naming_rules(workspace: Path) -> str:
    """A digest of all that `off_limits` goes by, for a path in this workspace."""
    return digest(str(workspace), SECRET.source, sorted(_REPOSITORIES))


def with_ignore_file(rules: str, folder: str) -> str:
    """A digest of these rules and of the folder's `.gitignore`, if it has one."""
    file = f"{folder}/.gitignore"
    try:
        stamp = stamp_of(os.lstat(file))
        return digest(rules, stamp, read_whole(file, stamp))
    except FileNotFoundError:
        return rules
    except OSError:  # there is no telling what git will find in it
        return digest(rules, os.urandom(16))


def is_generated(path: str) -> bool:
    """Whether it is, or is in, a folder that by its name holds dependencies, caches or build output."""
    return not _GENERATED.isdisjoint(path.split("/"))


def is_managed(path: str) -> bool:
    """Whether it is, or is in, a repository's own data or the agent's own folder."""
    return not _MANAGED.isdisjoint(path.casefold().split("/"))


class Ignores:
    """The ignore rules of one repository, or of a folder that is in none."""

    def __init__(self, git: Git, top: Path) -> None:
        self._git, self._top = git, top
        self._start = len(str(top).rstrip("/")) + 1
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
        lists = [git.ask_users(top, "config", "--path", "core.excludesFile") or str(usual)]
        if os.path.lexists(top / ".git"):
            lists.append(git.ask_users(top, "rev-parse", "--git-path", "info/exclude"))
        self._rules = b""
        for each in lists:
            with suppress(OSError):
                self._rules += (top / each).read_bytes() + b"\n" if (top / each).is_file() else b""

    @classmethod
    def around(cls, git: Git, workspace: Path) -> "Ignores":
        top = repository_top(workspace) or workspace
        found = cls(git, top)
        # Whoever works in an ignored folder wants what is in it.
        is_ignored = top != workspace and found.matching([str(workspace)])
        return cls(git, workspace) if is_ignored and not found.is_tracked(str(workspace)) else found

    def rules_above(self, folder: Path) -> str:
        """A digest of the rules that reach a folder from outside it."""
        rules = digest(str(self._top), self._rules)
        for each in folder.parents:
            if each.is_relative_to(self._top):
                rules = with_ignore_file(rules, str(each))
        return rules

    def is_tracked(self, path: str) -> bool:
        """Whether this absolute path, or one below it, is tracked. Then no rule makes it ignored."""
        name, tracked = os.fsencode(path[self._start :]), self._tracked
        at, below = bisect_left(tracked, name), bisect_left(tracked, name + b"/")
        return name in tracked[at : at + 1] or any(
            each.startswith(name + b"/") for each in tracked[below : below + 1]
        )

    @cached_property
    def _tracked(self) -> list[bytes]:
        """Sorted, as an index is."""
        git, top = self._git, self._top
        index = os.path.lexists(top / ".git") and git.ask_users(top, "rev-parse", "--git-path", "index")
        if not index:
            return []
        listed = git.run("--work-tree=.", "ls-files", "-z", cwd=top, index=str(top / index), ok=(0, 128))
        return listed.split(b"\0")[:-1]

    def matching(self, paths: Sequence[str]) -> set[str]:
        """Those of these absolute paths that the rules ignore, tracked or not."""
        # The dot keeps a leading colon from being read as a pattern.
        asked = {os.fsencode(f"./{path[self._start :]}"): path for path in paths}
        if not asked:
            return set()
        with tempfile.NamedTemporaryFile(prefix="minimal-agent-") as rules:
            rules.write(self._rules)
            rules.flush()
            found = self._git.run(
                *("-c", f"core.excludesFile={rules.name}", "--work-tree=."),
                *("check-ignore", "--no-index", "--stdin", "-z"),
                input=b"\0".join(asked) + b"\0",
                cwd=self._top,
                ok=(0, 1),
            )
        return {asked[each] for each in found.split(b"\0") if each}
