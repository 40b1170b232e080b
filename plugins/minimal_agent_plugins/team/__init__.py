"""Named agents that delegate to each other and send each other messages."""

from minimal_agent import hookimpl


@hookimpl
def register_hookspecs() -> list[object]:
    from . import api

    return [api]


@hookimpl
def register_services() -> list[object]:
    from .board import Board
    from .chain import Limits
    from .members import Members
    from .roster import Roster

    return [Roster, Members, Limits, Board]


@hookimpl
def register_state() -> list[object]:
    from .records import Assignment, TaskLog

    return [TaskLog, Assignment]


@hookimpl
def register_tools() -> list[object]:
    from .offer import TeamTools

    return [TeamTools]


@hookimpl
def register_turn_steps() -> list[object]:
    from .board import Board

    return [Board]


@hookimpl
def register_background() -> list[object]:
    from .archive import CloseArchived

    return [CloseArchived]


@hookimpl(optionalhook=True)
def register_event_kinds() -> list[object]:
    from minimal_agent_plugins.hooks.api import EventKind

    return [EventKind("task_settled", ("task_id", "agent", "status", "result"))]


@hookimpl
def register_commands() -> list[object]:
    from .command import agents

    return [agents]
