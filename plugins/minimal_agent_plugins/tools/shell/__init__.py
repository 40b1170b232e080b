"""The run_shell tool."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .tool import RunShell

    return [RunShell]


@hookimpl
def register_state() -> list[object]:
    from .state import ShellState

    return [ShellState]
