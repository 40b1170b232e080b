"""Commands for a workspace's settings."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .trust import trust

    return [trust]
