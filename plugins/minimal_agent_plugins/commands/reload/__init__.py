"""Applies edits to the settings, skills and pipelines as each turn starts."""

from minimal_agent import hookimpl


@hookimpl
def register_turn_steps() -> list[object]:
    from .step import Reload

    return [Reload]


@hookimpl
def register_commands() -> list[object]:
    from .slash import RELOAD

    return [RELOAD]
