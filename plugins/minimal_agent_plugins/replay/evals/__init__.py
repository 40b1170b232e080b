"""Evals: cases that are run, checked and compared, and that cost nothing to repeat."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .command import eval_command

    return [eval_command]
