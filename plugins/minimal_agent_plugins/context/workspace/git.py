"""The working tree's state, as each run starts."""

import asyncio
import os
import shutil
from pathlib import Path

from minimal_agent import SessionView
from minimal_agent.context import Placement
from minimal_agent.plugins import off_loop, with_services
from minimal_agent_plugins.environment.api import Capture, Environment, for_the_host

MAX_BYTES = 4096
TIMEOUT = 10

# Nobody approved this command, so nothing in the repository's own configuration may run with it.
_INERT = ("protocol.allow=never", "core.fsmonitor=false", "core.quotePath=false")


class GitStatusSource:
    """Tells the model the state of the git repository."""

    name = "gitStatus"
    placement = Placement.RUN
    stays = True
    include = "default_prompt"
    lifetime = "process"

    @with_services
    async def gather(self, session: SessionView, *, environment: Environment) -> str | None:
        """The branch, the changed files and the last five commits."""
        root = session.workspace_root
        if root is None or not await off_loop(_in_repository, root):
            return None
        program = "git" if await environment.sandboxed() else await off_loop(_hosts_git, root)
        if program is None:
            return None

        settings = list(_INERT)

        async def git(*arguments: str) -> Capture | None:
            output = Capture(MAX_BYTES)
            overrides = [word for setting in settings for word in ("-c", setting)]
            argv = (program, "--no-optional-locks", *overrides, *arguments)
            status = await environment.run(root, argv, timeout=TIMEOUT, stdout=output, stderr=Capture(1))
            return output if status in (0, 1) else None

        filters, commits = await asyncio.gather(
            git("config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."),
            git("log", "-5", "--no-show-signature", "--no-color", "--format=%h %<(80,trunc)%s"),
        )
        if filters is None or filters.dropped or "=" in filters.text:
            return None
        for line in filters.text.split("\n"):
            scope, _, key = line.partition("\t")
            if scope in ("local", "worktree"):
                settings.append(f"{key}=")  # which turns the repository's own filter off
        status = await git("status", "--porcelain", "--branch", "--ignore-submodules=dirty", "--no-renames")
        if status is None:
            return None
        branch, _, changes = status.text.rstrip().partition("\n")
        lines = [f"Branch: {branch.removeprefix('## ')}"]
        lines.append(f"Status:\n{changes}" if changes else "Status: clean")
        if commits:
            lines += ["Recent commits:", *(line.rstrip() for line in commits.text.splitlines())]
        return "\n".join(lines)


def _in_repository(root: Path) -> bool:
    return any((folder / ".git").exists() for folder in (root, *root.parents))


def _hosts_git(root: Path) -> str | None:
    return shutil.which("git", path=for_the_host(os.environ, root).get("PATH", ""))
