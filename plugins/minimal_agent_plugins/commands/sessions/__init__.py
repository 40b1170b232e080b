"""`minimal-agent sessions`: looking into the record."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .commands import sessions
    from .slash import COMMANDS

    return [sessions, *COMMANDS]


@hookimpl
def register_hookspecs() -> list[object]:
    from . import api

    return [api]
