"""The commits and the staged changes that a rewind leaves in place. All of it blocks."""

import re
import shlex
from pathlib import Path

from minimal_agent_plugins._shared.paths import enclosing

from .changes import Comparison
from .git import Git
from .snapshots import Entry

MAX_NAMED = 5
MAX_COMMAND = 800
"""A chat cuts a note at 1,000 characters."""


def read_head(git: Git, workspace: Path) -> list[str]:
    """The commit and the branch that are checked out. Empty with no repository, or no commit yet."""
    return git.ask_users(workspace, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").splitlines()


def commit_notes(git: Git, workspace: Path, head: list[str]) -> list[str]:
    """What has become of the repository since `read_head` gave this, and how to take that back."""
    from minimal_agent.cli import one_line  # a run needs only `read_head`

    # A session's folder may have come from anywhere.
    if len(head) != 2 or not re.fullmatch("[0-9a-f]{40,64}", head[0]):
        return []
    now = read_head(git, workspace)
    if len(now) != 2 or now == head:
        return []
    if not (old := git.ask_users(workspace, "rev-parse", "--short", f"{head[0]}^{{commit}}")):
        return []
    if now[1] != head[1]:
        was, current = (one_line(each[1].removeprefix("refs/heads/")) for each in (head, now))
        back = f"--detach {old}" if was == "HEAD" else shlex.quote(was)
        return [
            f"Git was on {was} then, and stays on {current}, with any commits made there. "
            f"To go back, run first: git switch {back}"
        ]
    listed = git.ask_users(workspace, "rev-list", "--format=%h %s", f"{head[0]}..{now[0]}", "--")
    commits = [one_line(each, 80) for each in listed.split("\n")[1::2]]
    if not commits:
        return [
            f"The branch has lost commits since then. To bring them back, run afterwards: git reset {old}"
        ]
    named = _first_few(commits)
    return [
        f"Commits made since then stay, so git will show their reverse as uncommitted changes: {named}",
        f"To drop them too, if they are not pushed, run afterwards: git reset {old}",
    ]


def staged_notes(git: Git, workspace: Path, found: Comparison) -> list[str]:
    """Which of the rewound paths git's index still holds changes to, and how to unstage them."""
    from minimal_agent.cli import one_line

    if not found.changes:
        return []
    rewound = {each.path for each in found.changes}
    moved = {path for each in found.changes if each.source for path in (each.path, each.source)}
    paths = [
        path
        for path, staged in _staged(git, workspace).items()
        if enclosing(path, moved) or (path in rewound and staged != _as_staged(found.wanted.get(path)))
    ]
    if not paths:
        return []
    named = _first_few([one_line(path) for path in paths])
    words = shlex.join(f":(literal){path}" if re.search(r"^:|[*?\[\\]", path) else path for path in paths)
    if one_line(words, MAX_COMMAND) == words:
        how = f"To unstage them, run in the workspace: git reset -q -- {words}"
    else:
        how = "To unstage them, with all else that is staged, run in the workspace: git reset -q -- ."
    return [f"These stay staged in git, so a commit would still include what is undone: {named}", how]


def _staged(git: Git, workspace: Path) -> dict[str, tuple[str, str] | None]:
    """The mode and blob of each staged path, or None for a staged deletion."""
    base = git.ask_users(workspace, "rev-parse", "--verify", "HEAD")
    base = base or git.ask_users(workspace, "hash-object", "-t", "tree", "--stdin")  # no commit yet
    fields = git.ask_users(
        workspace,
        *("-c", "core.fsmonitor=false"),  # reading the index would run that program
        *("diff-index", "--cached", "--relative", "--ignore-submodules", "-z", base, "--"),
    ).split("\0")
    staged: dict[str, tuple[str, str] | None] = {}
    for line, path in zip(fields[::2], fields[1::2], strict=False):
        _, mode, _, blob, status = line.split()
        staged[path] = None if status == "D" else (mode, blob)
    return staged


def _as_staged(entry: Entry | None) -> tuple[str, str] | None:
    if entry is None or entry.kind == "folder":
        return None
    if entry.kind == "link":
        return "120000", entry.blob
    return "100755" if entry.mode & 0o100 else "100644", entry.blob


def _first_few(items: list[str]) -> str:
    more = f"; and {len(items) - MAX_NAMED:,} more" if len(items) > MAX_NAMED else ""
    return "; ".join(items[:MAX_NAMED]) + more
