"""Offline replay: today's code against a session's record."""

from minimal_agent import hookimpl


@hookimpl(optionalhook=True)
def register_session_commands() -> list[object]:
    from .command import replay_command

    return [replay_command]
