"""Sessions in PostgreSQL, and their turns on Temporal workers, once `[fleet]` says where those are."""

from minimal_agent import hookimpl

dormant = True


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service
    from minimal_agent.session import Store
    from minimal_agent_plugins.budget.api import Ledger
    from minimal_agent_plugins.context.memory.api import Memories
    from minimal_agent_plugins.hooks.triggers.api import Register, Scheduler
    from minimal_agent_plugins.permissions.api import Grants
    from minimal_agent_plugins.server.live.api import Runner

    from .config import FleetConfig, has_postgres, has_temporal
    from .front.remote_session import TemporalRunner
    from .postgres import database, grants, ledger, memories, register, store
    from .temporal.cron import TemporalScheduler

    return [
        FleetConfig,
        Service(Runner, TemporalRunner, when=has_temporal),
        Service(database.Database, database.Database, when=has_postgres),
        Service(Store, store.PostgresStore, when=has_postgres),
        Service(Ledger, ledger.PostgresLedger, when=has_postgres),
        Service(Memories, memories.PostgresMemories, when=has_postgres),
        Service(Grants, grants.PostgresGrants, when=has_postgres),
        Service(Register, register.PostgresRegister, when=has_postgres),
        Service(Scheduler, TemporalScheduler, when=has_temporal),
    ]


@hookimpl
def register_commands() -> list[object]:
    from .commands import fleet, worker

    return [fleet, worker]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check_postgres, check_temporal

    return [check_postgres, check_temporal]
