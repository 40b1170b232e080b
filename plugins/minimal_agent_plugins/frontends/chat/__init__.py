"""`minimal-agent chat`: a conversation in the terminal."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .command import chat

    return [chat]
