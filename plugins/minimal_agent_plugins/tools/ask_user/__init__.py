"""`ask_user`: lets the model put a question to the person."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .tool import AskUser

    return [AskUser]


@hookimpl
def register_context_sources() -> list[object]:
    from .tool import Unattended

    return [Unattended]
