"""One run of a command, in the foreground or as a job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attrs import define, field

from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import Capture, Environment

from . import hints
from .output import Output
from .script import ARGV, MOVED, Shell, read_reports, script

MAX_STATE = 1024 * 1024
ASK_TO_WRITE = (
    "this ran read-only, and a write seems to have been refused. No file of the workspace changed. "
    "If it needs to write, call again with write=true"
)


class FolderGone(ToolError):
    """The folder that the last command ended in no longer exists."""


@define(kw_only=True)
class Command:
    environment: Environment
    workspace: Path
    shell: Shell
    text: str
    timeout_ms: int
    network: bool
    outside: Sequence[str]
    read_only: bool
    background: bool
    beside_jobs: bool
    """Whether earlier commands may still be running."""

    output: Output = field(init=False, factory=Output)
    status: int | None = field(init=False, default=None)
    """None after a timeout."""
    after: Shell | None = field(init=False, default=None)
    """The shell as the command left it, if it got to say."""
    state_too_large: bool = field(init=False, default=False)

    async def run(self) -> None:
        reports = Capture(MAX_STATE)
        # An environment that cannot enforce it need not know the argument.
        limits: dict[str, Any] = {"read_only": True} if self.read_only else {}
        self.status = await self.environment.run(
            self.workspace,
            ARGV,
            stdin=script(self.shell, self.text, background=self.background),
            timeout=self.timeout_ms / 1000,
            stdout=self.output,
            stderr=reports,
            network=self.network,
            outside=self.outside,
            **limits,
        )
        stderr = reports.data.decode(errors="surrogateescape")
        if stderr.endswith(MOVED):
            raise FolderGone(
                f"Nothing ran: the shell's folder, {self.shell.cwd}, is gone. It is now in the workspace."
            )
        self.after, complaints = read_reports(stderr)
        self.state_too_large = bool(reports.dropped)
        self.output.write(complaints.encode(errors="replace"))
        self.output.close(cut_short=self.status is None)

    @property
    def ending(self) -> str:
        if self.status is None:
            return f"killed by the timeout of {self.timeout_ms} ms"
        return f"exit status {self.status}"

    async def hints(self) -> list[str]:
        """What to ask for, if the sandbox seems to have been in the way."""
        if self.status is None:
            return []
        found = await off_loop(self._hints, self.status) if self.output.size else []
        if self.read_only and self.status and not found and _hides_errors(self.text):
            return ["this ran read-only. If it needs to write, call again with write=true"]
        if found and not await self.environment.sandboxed():
            return [f"if there is a sandbox: {hint}" for hint in found]
        return found

    def _hints(self, status: int) -> list[str]:
        errors, found = hints.errors_in(self.text, self.output.text, status), []
        if not self.network and hints.lacked_network(self.text, errors):
            found.append("to reach the network, run it again with network=true")
        if self.read_only and self.beside_jobs and hints.missed_a_job(errors):
            found.append("a read-only command cannot reach the session's jobs. With write=true it can")
        if self.read_only:
            whole = hints.errors_in(self.text, self.output.whole().decode(errors="replace"), status)
            if hints.write_was_refused(whole, status):
                return [*found, ASK_TO_WRITE]
        return [*found, *(hints.path_hints(errors, self.workspace) if status else ())]


def _hides_errors(command: str) -> bool:
    return "2>/dev/null" in command.replace(" ", "") or "/dev/null 2>&1" in command
