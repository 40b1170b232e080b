"""Sessions in PostgreSQL, and their turns on Temporal workers, once `[fleet]` says where those are."""

from minimal_agent import hookimpl

dormant = True


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.live import Runner
    from minimal_agent.plugins import Service

    from .config import FleetConfig, has_temporal
    from .front.runner import TemporalRunner
    from .postgres.services import storage_services

    return [FleetConfig, Service(Runner, TemporalRunner, when=has_temporal), *storage_services()]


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
