"""What wakes an agent from outside: changed files, a schedule and signed webhooks."""

from minimal_agent import hookimpl

requires = ["hooks"]


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service

    from .api import Register
    from .config import TriggersConfig
    from .register import SqliteRegister

    return [TriggersConfig, Service(Register, SqliteRegister)]


@hookimpl
def register_state() -> list[object]:
    from .reception import Received

    return [Received]


@hookimpl
def register_turn_steps() -> list[object]:
    from .reception import TriggerStep

    return [TriggerStep]


@hookimpl
def register_background() -> list[object]:
    from .background import Triggers

    return [Triggers]


@hookimpl(optionalhook=True)
def register_event_kinds() -> list[object]:
    from minimal_agent_plugins.hooks.api import EventKind

    return [
        EventKind("file_changed", ("path", "change")),
        EventKind("cron_fired", ("name", "time")),
        EventKind("webhook_received", ("name", "id", "body")),
    ]


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from .routes import router

    return [router]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .config import check

    return [check]
