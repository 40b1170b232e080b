"""run_shell."""

import asyncio
import re

from attrs import evolve, frozen
from pydantic import ConfigDict, Field

from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput, ValidationErr
from minimal_agent_plugins.environment.api import Capture, Environment, WorkspaceTool

from .hints import sandbox_hints
from .script import ARGV, MOVED, read_reports, script
from .state import ShellState

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 600_000
MAX_OUTPUT = 30_000
MAX_COMMAND = 1024 * 1024
MAX_STATE = 1024 * 1024


class RunShellInput(ToolInput):
    """Run a shell command.

    cd and variables carry over to later commands. There is no stdin. Long output loses its middle.
    """

    model_config = ConfigDict(extra="forbid")

    command: str
    timeout: int | None = Field(None, gt=0, le=MAX_TIMEOUT_MS, description="Milliseconds, default 120000")
    network: bool | None = Field(None, description="Ask for the network, which a sandbox withholds")
    outside: list[str] | None = Field(None, max_length=20, description="Ask for paths outside the workspace")


@frozen
class ShellResult:
    output: str
    """Both streams, in the order they were written."""
    exit_code: int | None
    """None after a timeout."""
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.output.rstrip("\n"), *(f"[{note}]" for note in self.notes)]))


class RunShell(WorkspaceTool[RunShellInput, ShellResult]):
    """`run_shell`: runs a command in the workspace, in the sandbox where there is one."""

    name = "run_shell"
    input_schema = RunShellInput
    category = "shell"
    limits_output = True

    def needs_permission(self, args: RunShellInput) -> bool:
        return True

    def accesses(self, args: RunShellInput, ctx: ToolContext) -> list[Access]:
        root = self.workspace(ctx)
        return [
            Access("run", args.command, root),
            *([Access("network")] if args.network else []),
            *(Access("outside", path, root) for path in args.outside or ()),
        ]

    def permission_description(self, args: RunShellInput) -> str:
        # First, so that a long command cannot push them out of sight.
        wants = ["[with the network]"] if args.network else []
        wants += [f"[reading and writing {path!r}]" for path in args.outside or ()]
        return "\n".join([*wants, args.command])

    async def validate(self, args: RunShellInput, ctx: ToolContext) -> ValidationErr | None:
        if not args.command.strip():
            return ValidationErr("The command is empty.")
        if len(args.command) > MAX_COMMAND:
            return ValidationErr(f"The command is over {MAX_COMMAND:,} characters. Put the data in a file.")
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", args.command):
            return ValidationErr("The command has a NUL or a lone surrogate, which a shell cannot take.")
        if any(not (path.startswith(("/", "~/")) and path.isprintable()) for path in args.outside or ()):
            return ValidationErr("Each path in outside must be printable, and start with / or ~/.")
        return None

    async def invoke(
        self, args: RunShellInput, ctx: ToolContext, *, environment: Environment, state: ShellState
    ) -> ShellResult:
        workspace = self.workspace(ctx)
        before, timeout = state.get(workspace), args.timeout or DEFAULT_TIMEOUT_MS
        output, reports = Capture(MAX_OUTPUT), Capture(MAX_STATE)
        stdin = script(before, args.command)
        try:
            status = await environment.run(
                workspace,
                ARGV,
                stdin=stdin,
                timeout=timeout / 1000,
                stdout=output,
                stderr=reports,
                network=bool(args.network),
                outside=args.outside or (),
            )
        except asyncio.CancelledError as cancelled:
            if output.text:
                cancelled.add_note(f"Output until then:\n{output.text}")
            raise
        stderr = reports.data.decode(errors="surrogateescape")
        if stderr.endswith(MOVED):
            state.set(workspace, evolve(before, cwd=None))
            raise ToolError(
                f"Nothing ran: the shell's folder, {before.cwd}, is gone. It is now in the workspace."
            )
        after, complaints = read_reports(stderr)
        output.write(complaints.encode(errors="replace"))
        notes = []
        if status is None:
            notes.append(f"killed by the timeout of {timeout} ms")
        elif status or not output.text.strip():
            notes.append(f"exit status {status}")
        if status and (hints := await off_loop(sandbox_hints, output.text, workspace, bool(args.network))):
            sandboxed = await environment.sandboxed()
            notes += [hint if sandboxed else f"if there is a sandbox: {hint}" for hint in hints]
        if reports.dropped:
            notes.append("the shell's variables are too large to keep, so it is as before this command")
        elif after and status is not None:
            state.set(workspace, after, args.command)
            if after.cwd != before.cwd:
                notes.append(f"now in {after.cwd or 'the workspace'}")
        return ShellResult(output.text, status, tuple(notes))
