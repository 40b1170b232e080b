"""What a snapshot leaves out: secrets, records, repositories' insides and what git ignores."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from minimal_agent_plugins._shared.paths import lineage
from minimal_agent_plugins.environment.api import holds_secrets

from .git import Git

_REPOSITORIES = frozenset({".git", ".hg", ".svn", ".jj"})
_GENERATED = frozenset(
    {"node_modules", "__pycache__", ".venv", "venv", ".tox", ".cache", ".next", "build", "dist", "target"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".gradle"}
)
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


def is_generated(path: str) -> bool:
    """Whether it is, or is in, a folder that by its name holds dependencies, caches or build output."""
    return not _GENERATED.isdisjoint(path.split("/"))


def is_managed(path: str) -> bool:
    """Whether it is, or is in, a repository's own data or the agent's own folder."""
    return any(name in _REPOSITORIES or name == ".minimal_agent" for name in path.casefold().split("/"))


class Ignores:
    """The ignore rules of one repository, or of a folder that is in none."""

    def __init__(self, git: Git, top: Path) -> None:
        self._git, self._top = git, top
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
        lists = [git.ask_users(top, "config", "--path", "core.excludesFile") or str(usual)]
        self._tracked: set[str] = set()
        if os.path.lexists(top / ".git") and (
            index := git.ask_users(top, "rev-parse", "--git-path", "index")
        ):
            lists.append(git.ask_users(top, "rev-parse", "--git-path", "info/exclude"))
            # A tracked file is not ignored, whatever the rules say.
            listed = git.run("--work-tree=.", "ls-files", "-z", cwd=top, index=str(top / index), ok=(0, 128))
            self._tracked = {each for path in os.fsdecode(listed).split("\0") for each in lineage(path)}
        self._rules = b""
        for each in lists:
            with suppress(OSError):
                self._rules += (top / each).read_bytes() + b"\n" if (top / each).is_file() else b""

    @classmethod
    def around(cls, git: Git, workspace: Path) -> "Ignores":
        top = next(
            (each for each in (workspace, *workspace.parents) if os.path.lexists(each / ".git")), workspace
        )
        found = cls(git, top)
        # Whoever works in an ignored folder wants what is in it.
        return cls(git, workspace) if top != workspace and found.among([str(workspace)]) else found

    def among(self, paths: Sequence[str]) -> set[str]:
        """Those of these absolute paths that are ignored."""
        start = len(str(self._top).rstrip("/")) + 1
        # The dot keeps a leading colon from being read as a pattern.
        asked = {
            os.fsencode(f"./{path[start:]}"): path for path in paths if path[start:] not in self._tracked
        }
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
