"""Automation: rules that react to events, and the schedules, watches and webhooks that raise them."""

from minimal_agent import hookimpl


@hookimpl
def register_hookspecs() -> list[object]:
    from . import specs

    return [specs]


@hookimpl
def register_services() -> list[object]:
    from .actions import Actions
    from .api import EventKinds, Events
    from .echoes import Echoes
    from .reactor import Reactor
    from .rules import RuleBook

    return [EventKinds, Events, RuleBook, Echoes, Actions, Reactor]


@hookimpl
def register_state() -> list[object]:
    from .state import Backlog, HookTurns, ProgramRuns, SessionRules, Switches

    return [Backlog, HookTurns, ProgramRuns, SessionRules, Switches]


@hookimpl
def register_turn_steps() -> list[object]:
    from .lifecycle import Lifecycle
    from .valve import Valve

    return [Valve, Lifecycle]


@hookimpl
def register_tool_guards() -> list[object]:
    from .tool_events import ToolEvents

    return [ToolEvents]


@hookimpl
def register_tools() -> list[object]:
    from .offer import RuleTools

    return [RuleTools]


@hookimpl
def register_background() -> list[object]:
    from .rules import RuleBook

    return [RuleBook]


@hookimpl
def register_commands() -> list[object]:
    from .slash import HOOKS

    return [HOOKS]
