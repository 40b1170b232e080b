"""What PostgreSQL stands in for."""

from minimal_agent.plugins import Service, installed_plugins
from minimal_agent.session import Store

from ..config import has_postgres
from .database import Database
from .store import PostgresStore


def storage_services() -> list[object]:
    offers: dict[type, type] = {Database: Database, Store: PostgresStore}
    installed = installed_plugins()
    if "budget" in installed:
        from minimal_agent_plugins.budget.api import Ledger

        from .ledger import PostgresLedger

        offers[Ledger] = PostgresLedger
    if "memory" in installed:
        from minimal_agent_plugins.context.memory.api import Memories

        from .memories import PostgresMemories

        offers[Memories] = PostgresMemories
    if "permissions" in installed:
        from minimal_agent_plugins.permissions.api import Grants

        from .grants import PostgresGrants

        offers[Grants] = PostgresGrants
    return [Service(protocol, own, when=has_postgres) for protocol, own in offers.items()]
