"""`minimal-agent acp`: the Agent Client Protocol, for editors."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .command import acp

    return [acp]
