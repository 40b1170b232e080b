"""A session in other tools' formats."""

from minimal_agent import hookimpl


@hookimpl(optionalhook=True)
def register_session_commands() -> list[object]:
    from .command import export_command

    return [export_command]
