"""Keeps agents running: live sessions, and `App` and `minimal-agent serve` for HTTP."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .command import serve

    return [serve]


@hookimpl
def register_hookspecs() -> list[object]:
    from . import hooks

    return [hooks]
