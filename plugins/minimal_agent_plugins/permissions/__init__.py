"""Which tools are offered, which calls go ahead, ask or are refused, and defence against prompt injection."""

from minimal_agent import hookimpl


@hookimpl
def register_state() -> list[object]:
    from .modes import ChosenMode, ToldMode
    from .profiles import Toggles
    from .session import SessionGrants

    return [Toggles, SessionGrants, ChosenMode, ToldMode]


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service
    from minimal_agent_plugins.environment.api import PathPolicy

    from .confinement import Confinement
    from .grants import FileGrants, Grants
    from .modes import Modes
    from .rules import DeniedPaths

    return [Service(Grants, FileGrants), Service(PathPolicy, DeniedPaths), Modes, Confinement]


@hookimpl
def register_tools() -> list[object]:
    from .plan import PlanTools

    return [PlanTools]


@hookimpl
def register_tool_guards() -> list[object]:
    from .guard import Permissions

    return [Permissions]


@hookimpl
def register_turn_steps() -> list[object]:
    from .confinement import CheckConfinement
    from .modes import ModeNotes
    from .session import Revocations
    from .terms import TurnStart

    return [TurnStart, Revocations, ModeNotes, CheckConfinement]


@hookimpl
def register_commands() -> list[object]:
    from .commands import grants
    from .slash import COMMANDS

    return [grants, *COMMANDS]


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from .routes import router

    return [router]


@hookimpl
def register_forgetters() -> list[object]:
    from .grants import forget_grants

    return [forget_grants]
