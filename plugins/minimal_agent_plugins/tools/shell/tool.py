"""run_shell."""

import asyncio
import re
from pathlib import Path

from attrs import evolve, frozen
from pydantic import ConfigDict, Field

from minimal_agent.tools import Access, Catalog, ToolContext, ToolInput, ValidationErr
from minimal_agent_plugins.environment.api import Environment, WorkspaceTool

from .command import Command, FolderGone
from .hints import aims_at_a_job
from .job_tool import ShellJob, new_output
from .jobs import Jobs
from .output import SHOWN
from .progress import showing_progress
from .state import JobRecords, ShellState
from .writers import is_known_to_write

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 600_000
JOB_TIMEOUT_MS = 7 * 24 * 3600 * 1000
MAX_COMMAND = 1024 * 1024
# How long the call waits for a new job, so that one which fails at once says so.
START_SECONDS = 1.0
_IN_BACKGROUND = re.compile(r"(?<![&<>|])&(?![&>])")


class RunShellInput(ToolInput):
    """Run a shell command.

    cd carries over. There is no stdin or editor. The workspace's .venv is active.
    A sandbox has its own /tmp and localhost, and without write it may be read-only.
    """

    model_config = ConfigDict(extra="forbid")

    command: str
    timeout: int | None = Field(None, gt=0, le=MAX_TIMEOUT_MS, description="Milliseconds, default 120000")
    write: bool | None = Field(None, description="Set to write files (build, install, commit) or reach a job")
    background: bool | None = Field(
        None, description="Run as a job, such as a server, until the session ends"
    )
    network: bool | None = Field(None, description="Ask for the network, which a sandbox withholds")
    outside: list[str] | None = Field(None, max_length=20, description="Ask for paths outside the workspace")


@frozen
class ShellResult:
    output: str
    """Both streams, in the order they were written."""
    exit_code: int | None
    """None after a timeout, and for a job that is still running."""
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.output.rstrip("\n"), *(f"[{note}]" for note in self.notes)]))


class RunShell(WorkspaceTool[RunShellInput, ShellResult]):
    """`run_shell`: runs a command in the workspace, in the sandbox where there is one."""

    name = "run_shell"
    input_schema = RunShellInput
    category = "shell"
    limits_output = can_run_read_only = True

    def needs_permission(self, args: RunShellInput) -> bool:
        return True

    def accesses(self, args: RunShellInput, ctx: ToolContext) -> list[Access]:
        root = self.workspace(ctx)
        shell = ctx.session.state(ShellState).get(root)
        # A read-only command has processes and a loopback of its own, so it cannot be a server or call one.
        shares = args.background or (_has_jobs(ctx) and aims_at_a_job(args.command))
        writes = args.write or shares or is_known_to_write(args.command)
        return [
            Access("run", args.command, root, read_only=not writes, altered=shell.altered),
            *([Access("network")] if args.network else []),
            *(Access("outside", path, root) for path in args.outside or ()),
        ]

    def permission_description(self, args: RunShellInput) -> str:
        # First, so that a long command cannot push them out of sight.
        wants = ["[with the network]"] if args.network else []
        wants += [f"[reading and writing {path!r}]" for path in args.outside or ()]
        return "\n".join([*wants, args.command])

    async def validate(
        self, args: RunShellInput, ctx: ToolContext, *, catalog: Catalog | None = None
    ) -> ValidationErr | None:
        if not args.command.strip():
            return ValidationErr("The command is empty.")
        if len(args.command) > MAX_COMMAND:
            return ValidationErr(f"The command is over {MAX_COMMAND:,} characters. Put the data in a file.")
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", args.command):
            return ValidationErr("The command has a NUL or a lone surrogate, which a shell cannot take.")
        if any(not (path.startswith(("/", "~/")) and path.isprintable()) for path in args.outside or ()):
            return ValidationErr("Each path in outside must be printable, and start with / or ~/.")
        if args.background and not _offers_jobs(catalog):
            return ValidationErr(
                "This agent has no shell_job tool. End the command with `>log 2>&1 &` instead."
            )
        return None

    async def invoke(
        self,
        args: RunShellInput,
        ctx: ToolContext,
        *,
        environment: Environment,
        state: ShellState,
        jobs: Jobs,
        catalog: Catalog | None = None,
    ) -> ShellResult:
        workspace = self.workspace(ctx)
        command = Command(
            environment=environment,
            workspace=workspace,
            shell=state.get(workspace),
            text=args.command,
            timeout_ms=args.timeout or (JOB_TIMEOUT_MS if args.background else DEFAULT_TIMEOUT_MS),
            network=bool(args.network),
            outside=args.outside or (),
            read_only=ctx.read_only,
            background=bool(args.background),
            beside_jobs=_has_jobs(ctx),
        )
        if args.background:
            return await _start_job(command, state, jobs)
        if not command.read_only and _IN_BACKGROUND.search(args.command):
            state.left_processes = True
        try:
            with showing_progress(ctx, command.output):
                await _run(command, state)
        except asyncio.CancelledError as cancelled:
            if command.output.text:
                cancelled.add_note(f"Output until then:\n{command.output.text}")
            raise
        output = command.output
        notes = [command.ending] if command.status != 0 or not output.text.strip() else []
        if output.dropped and _offers_jobs(catalog):
            id = jobs.keep(args.command, output, command.ending, network=command.network)
            notes.append(f"page or search it all with shell_job(id={id}, offset={SHOWN // 2})")
        notes += await command.hints()
        notes += _remember(command, state)
        return ShellResult(output.text, command.status, tuple(notes))


def _has_jobs(ctx: ToolContext) -> bool:
    return bool(ctx.session.state(JobRecords).running or ctx.session.state(ShellState).left_processes)


def _offers_jobs(catalog: Catalog | None) -> bool:
    return catalog is None or any(tool.name == ShellJob.name for tool in catalog.visible)


async def _run(command: Command, state: ShellState) -> None:
    try:
        await command.run()
    except FolderGone:
        state.set(command.workspace, evolve(state.get(command.workspace), cwd=None))
        raise


async def _start_job(command: Command, state: ShellState, jobs: Jobs) -> ShellResult:
    async def run() -> str:
        await _run(command, state)
        await jobs.find_new_secrets(command.environment)  # before its output is stored
        return "; ".join([command.ending, *await command.hints()])

    jobs.workspaces.add(command.workspace)
    id = jobs.start(command.text, command.output, run, network=command.network)
    try:
        await jobs.wait(id, START_SECONDS)
    except asyncio.CancelledError:
        await jobs.stop(id)  # the model never learns of it
        raise
    text, note = await new_output(jobs, id), f"job {id}: {jobs.records.status(id)}"
    if id in jobs.records.running:
        note += ". Read or stop it with shell_job"
    return ShellResult(text, command.status, (note,))


def _remember(command: Command, state: ShellState) -> list[str]:
    """Keep the shell as the command left it. Returns what the model should know of that."""
    before, after, notes = command.shell, command.after, []
    if command.state_too_large:
        return ["the shell's variables are too large to keep, so it is as before this command"]
    if after is None or command.status is None:
        return []
    if command.read_only:
        # Nobody approved it, so it must not change what the words of an approved command mean.
        if after.meanings != before.meanings:
            notes.append("this ran read-only, so its exports and functions were not kept")
        if after.cwd != before.cwd and _is_outside(after.cwd, command.workspace):
            notes.append(f"this ran read-only, so the shell is back in {before.cwd or 'the workspace'}")
            return notes
        after = evolve(before, cwd=after.cwd)
    state.set(command.workspace, after, command.text)
    if after.cwd != before.cwd:
        notes.append(f"now in {after.cwd or 'the workspace'}")
    return notes


def _is_outside(folder: str | None, workspace: Path) -> bool:
    return folder is not None and not Path(workspace, folder).resolve().is_relative_to(workspace.resolve())
