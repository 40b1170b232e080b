"""`minimal-agent run`: one task, from the command line."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .command import run

    return [run]
