"""`ask_user`: lets the model put a question to the person."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .tool import AskUser

    return [AskUser]


@hookimpl
def register_context_sources() -> list[object]:
    from .unattended import Unattended

    return [Unattended]


@hookimpl
def register_turn_steps() -> list[object]:
    from .unattended import NoteAttendance

    return [NoteAttendance]


@hookimpl
def register_tool_guards() -> list[object]:
    from .unattended import HideWhenUnattended

    return [HideWhenUnattended]
