"""Where sessions are kept: in folders, or in PostgreSQL for a fleet of workers."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service
    from minimal_agent.session import Store

    from .files import FileStore

    return [Service(Store, FileStore)]


@hookimpl
def register_forgetters() -> list[object]:
    from .forgetting import forget_files

    return [forget_files]


@hookimpl(optionalhook=True)
def register_session_commands() -> list[object]:
    from .command import copy

    return [copy]
