"""The working tree's state, as each run starts."""

import os
import shutil
from pathlib import Path

from minimal_agent import SessionView
from minimal_agent.context import Placement
from minimal_agent.plugins import off_loop, with_services
from minimal_agent_plugins._shared.files import repository_top
from minimal_agent_plugins.environment.api import Capture, Environment, for_the_host

MAX_BYTES = 4096
TIMEOUT = 10

# One script, since each command has its sandbox set up anew. Its arguments start git.
# Nobody approved it, so nothing in the repository's own configuration may run with it: each of the
# repository's filters is turned off, and if one has a name that -c cannot take, nothing runs.
_SCRIPT = r"""
set -- "$@" --no-optional-locks -c protocol.allow=never -c core.fsmonitor=false -c core.quotePath=false
filters=$("$@" config --show-scope --name-only --get-regexp '^filter\.') || [ $? = 1 ] || exit
printf '%s\n' "$filters" | {
    while read -r scope key; do
        case $key in *=*) exit 2 ;; esac
        case $scope in local | worktree) set -- "$@" -c "$key=" ;; esac
    done
    "$@" status --porcelain --branch --ignore-submodules=dirty --no-renames || exit
    printf '\0'
    "$@" log -5 --no-show-signature --no-color --format='%h %<(80,trunc)%s' || true
}
"""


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
        if root is None or not await off_loop(repository_top, root):
            return None
        program = "git" if await environment.sandboxed() else await off_loop(_hosts_git, root)
        if program is None:
            return None
        output = Capture(MAX_BYTES)
        argv = ("/bin/sh", "-c", _SCRIPT, "sh", program)
        if await environment.run(root, argv, timeout=TIMEOUT, stdout=output, stderr=Capture(1)) != 0:
            return None
        status, _, commits = output.text.partition("\0")
        branch, _, changes = status.rstrip().partition("\n")
        lines = [f"Branch: {branch.removeprefix('## ')}"]
        lines.append(f"Status:\n{changes}" if changes else "Status: clean")
        if commits:
            lines += ["Recent commits:", *(line.rstrip() for line in commits.splitlines())]
        return "\n".join(lines)


def _hosts_git(root: Path) -> str | None:
    return shutil.which("git", path=for_the_host(os.environ, root).get("PATH", ""))
