"""The commits that a rewind leaves in place. All of it blocks."""

import re
import shlex
from pathlib import Path

from .git import Git

MAX_NAMED = 5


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
    named = "; ".join(commits[:MAX_NAMED])
    if len(commits) > MAX_NAMED:
        named += f"; and {len(commits) - MAX_NAMED:,} more"
    return [
        f"Commits made since then stay, so git will show their reverse as uncommitted changes: {named}",
        f"To drop them too, if they are not pushed, run afterwards: git reset {old}",
    ]
