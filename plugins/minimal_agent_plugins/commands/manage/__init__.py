"""`minimal-agent plugins`: seeing and changing what is installed."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .commands import plugins

    return [plugins]
