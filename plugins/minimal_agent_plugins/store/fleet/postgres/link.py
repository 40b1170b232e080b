"""A process's connections to one database, which ride out a restart and say plainly when they cannot."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg
from psycopg import Connection, OperationalError, errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from minimal_agent.errors import ConfigError, MinimalAgentError, UnavailableError

from . import database
from .presence import Presence, Releases
from .schema import open_schema

T = TypeVar("T")

_MAY_PASS = OperationalError, errors.IdleInTransactionSessionTimeout, errors.ReadOnlySqlTransaction


class Link:
    """Connections are made by whoever needs one.

    `psycopg_pool` makes them in the background, where it backs off and keeps the cause of a failure
    from the caller.
    """

    def __init__(self, url: str, takeover_seconds: float, size: int) -> None:
        self.takeover_seconds = takeover_seconds
        self.conninfo, self.address = _completed(url)
        self.process_id = database.new_token()
        """What `sessions.holder` is while this process holds a session."""
        self.reached = False
        self.restart_seconds: float = database.RESTART_SECONDS
        self.presence = Presence(self)
        self.releases = Releases(self)
        self.threads = ThreadPoolExecutor(size, "postgres")
        self._slots = threading.Semaphore(size)
        self._idle: list[Connection[Any]] = []
        weakref.finalize(self, _close_all, self._idle, os.getpid())

    def run(self, work: Callable[[Connection[Any]], T], *, patience: float) -> T:
        deadline, pause, stale = time.monotonic() + patience, 0.02, bool(self._idle)
        while True:
            try:
                with self._lent() as db:
                    return work(db)
            except psycopg.Error as error:
                cause = " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())
                if not isinstance(error, _MAY_PASS):
                    if isinstance(error, errors.InsufficientPrivilege):
                        raise MinimalAgentError(f"PostgreSQL at {self.address} refuses: {cause}.") from error
                    raise
                if stale:  # they may all date from before a restart
                    stale = False
                    _close_all(self._idle, os.getpid())
                    continue
                if time.monotonic() >= deadline:
                    cause = cause.rpartition("failed: ")[2].rstrip(".")
                    raise UnavailableError(f"PostgreSQL at {self.address} cannot be used: {cause}.") from None
            time.sleep(pause)
            pause = min(pause * 2, 0.25)

    @contextmanager
    def _lent(self) -> Iterator[Connection[Any]]:
        if not self._slots.acquire(timeout=database.RESTART_SECONDS + self.takeover_seconds):
            raise UnavailableError(f"PostgreSQL at {self.address} does not answer.")
        try:
            db = _taken(self._idle) or self._connect()
            try:
                yield db
            finally:
                if db.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                    self._idle.append(db)
                else:
                    db.close()
        finally:
            self._slots.release()

    def _connect(self) -> Connection[Any]:
        db = psycopg.connect(self.conninfo, autocommit=True)
        try:
            # A pooler such as PgBouncer greets its clients with a process id of its own making.
            pooled = _backend(db) != db.info.backend_pid
            if pooled and not self.reached:
                _require_session_mode(db, self.conninfo, self.address)
            # Not as the `options` of the connection string, which a pooler refuses or drops.
            db.execute(
                "SET default_transaction_isolation = 'read committed';"
                f"SET idle_in_transaction_session_timeout = {int(self.takeover_seconds * 1000)}"
            )
            # What was acknowledged must survive a crash. A stricter setting stays.
            if db.execute("SHOW synchronous_commit").fetchone() == ("off",):
                db.execute("SET synchronous_commit = on")
            open_schema(db, self.address, pooled)
        except BaseException:
            db.close()
            raise
        self.reached = True
        return db


def _require_session_mode(db: Connection[Any], conninfo: str, address: str) -> None:
    """Leases are advisory locks, which mean nothing unless a connection keeps one backend to itself."""
    with psycopg.connect(conninfo, autocommit=True, prepare_threshold=None) as other:
        seen = {(_backend(db), _backend(other)) for _ in range(3)}
    ours, theirs = seen.pop()
    if seen or ours == theirs:
        raise ConfigError(
            f"The pooler at {address} shares one server connection among its clients, so two processes "
            "could write one session. Set pool_mode = session for this database, or connect directly."
        )


def _backend(db: Connection[Any]) -> int:
    ((pid,),) = db.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
    return int(pid)


def _completed(url: str) -> tuple[str, str]:
    """The connection string with our timeouts, and the address to name in errors."""
    try:
        given = conninfo_to_dict(url)
    except (psycopg.ProgrammingError, UnicodeError):
        given = {}  # libpq's message would quote the password
    # With a bare "@" or "/" in the password, a part of it is taken for the host or the port.
    if (
        not given
        or "@" in str(given.get("host")).lstrip("@")
        or str(given.get("port", "")).strip("0123456789,")
    ):
        raise ConfigError(
            "fleet.postgres is not a connection string. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any special character in the password."
        )
    defaults = {
        "application_name": "minimal-agent",
        "connect_timeout": 5,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "keepalives_count": 3,
        "tcp_user_timeout": 10_000,
        "target_session_attrs": "read-write",
    }
    ours: dict[str, Any] = defaults | given | {"client_encoding": "utf8"}
    return make_conninfo(**ours), f"{given.get('host', 'localhost')}:{given.get('port', 5432)}"


def _taken(connections: list[Connection[Any]]) -> Connection[Any] | None:
    try:
        return connections.pop()
    except IndexError:
        return None


def _close_all(connections: list[Connection[Any]], owner: int) -> None:
    while owner == os.getpid() and (db := _taken(connections)):  # a fork must not end its parent's
        db.close()
