"""Sessions in PostgreSQL, and their turns on Temporal workers, once `[fleet]` says where those are."""

from minimal_agent import hookimpl

dormant = True


@hookimpl
def register_services() -> list[object]:
    from .config import FleetConfig

    return [FleetConfig]
