"""Uses the record: replays it, exports it, and runs evals."""

from minimal_agent import hookimpl


@hookimpl(optionalhook=True)
def register_session_commands() -> list[object]:
    from .command import replay_command
    from .rerun.commands import rerun_command, to_case_command

    return [replay_command, rerun_command, to_case_command]
