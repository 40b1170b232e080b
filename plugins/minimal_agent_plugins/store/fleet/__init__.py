"""Sessions in PostgreSQL, and their turns on Temporal workers, once `[fleet]` says where those are."""

from minimal_agent import hookimpl

dormant = True


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service
    from minimal_agent_plugins.server.live.api import Runner

    from .config import FleetConfig, has_temporal
    from .front.runner import TemporalRunner
    from .postgres.services import storage_services

    return [
        FleetConfig,
        Service(Runner, TemporalRunner, when=has_temporal),
        *storage_services(),
        *_trigger_services(),
    ]


def _trigger_services() -> list[object]:
    from minimal_agent.plugins import Service, installed_plugins

    if "triggers" not in installed_plugins():
        return []
    from minimal_agent_plugins.hooks.triggers.api import Register, Scheduler

    from .config import has_postgres, has_temporal
    from .postgres.register import PostgresRegister
    from .temporal.cron import TemporalScheduler

    return [
        Service(Register, PostgresRegister, when=has_postgres),
        Service(Scheduler, TemporalScheduler, when=has_temporal),
    ]


@hookimpl
def register_commands() -> list[object]:
    from .commands import fleet
    from .worker.command import worker

    return [fleet, worker]


@hookimpl(optionalhook=True)
def register_session_commands() -> list[object]:
    from .commands import copy

    return [copy]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check_postgres, check_temporal

    return [check_postgres, check_temporal]
