"""Rewinding a session together with its workspace's files."""

from minimal_agent import hookimpl


@hookimpl
def register_turn_steps() -> list[object]:
    from .step import SnapshotStep

    return [SnapshotStep]


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service
    from minimal_agent_plugins.environment.api import Backups

    from .originals import FileBackups

    return [Service(Backups, FileBackups)]


@hookimpl
def register_state() -> list[object]:
    from .journal import RewindProgress

    return [RewindProgress]


@hookimpl(optionalhook=True)
def register_session_commands() -> list[object]:
    from .commands import branches, changes, checkout, fork, rewind

    return [changes, rewind, branches, checkout, fork]


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from .routes import router

    return [router]


@hookimpl
def register_commands() -> list[object]:
    from .slash import COMMANDS

    return [*COMMANDS]
