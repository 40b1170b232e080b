"""The run_shell tool, and its background jobs."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .job_tool import ShellJob
    from .tool import RunShell

    return [RunShell, ShellJob]


@hookimpl
def register_state() -> list[object]:
    from .state import JobRecords, ShellState

    return [ShellState, JobRecords]


@hookimpl
def register_services() -> list[object]:
    from .jobs import Jobs

    return [Jobs]


@hookimpl
def register_context_sources() -> list[object]:
    from .jobs import EndedJobs

    return [EndedJobs]


@hookimpl
def register_commands() -> list[object]:
    from .slash import COMMANDS

    return [*COMMANDS]
