"""Connections that pass through a pooler such as PgBouncer."""

from typing import TYPE_CHECKING, Any

from minimal_agent import ConfigError

if TYPE_CHECKING:
    from psycopg import Connection


def is_pooled(db: "Connection[Any]") -> bool:
    """A pooler greets its clients with a process id of its own making."""
    return _backend(db) != db.info.backend_pid


def require_session_mode(db: "Connection[Any]", conninfo: str, address: str) -> None:
    """Leases are advisory locks, which mean nothing unless a connection keeps one backend to itself."""
    import psycopg

    with psycopg.connect(conninfo, autocommit=True, prepare_threshold=None) as other:
        seen = {(_backend(db), _backend(other)) for _ in range(3)}
    ours, theirs = seen.pop()
    if seen or ours == theirs:
        raise ConfigError(
            f"The pooler at {address} shares one server connection among its clients, so two processes "
            "could write one session. Set pool_mode = session for this database, or connect directly."
        )


def _backend(db: "Connection[Any]") -> int:
    ((pid,),) = db.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
    return int(pid)
