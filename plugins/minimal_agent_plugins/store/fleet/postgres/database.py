"""The way into PostgreSQL, which rides out a restart and says plainly when it cannot."""

import asyncio
import os
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from minimal_agent.errors import ConfigError, MinimalAgentError, MissingExtraError, UnavailableError

from ..config import FleetConfig
from .pooler import is_pooled, require_session_mode
from .presence import Presence, Releases
from .schema import open_schema

if TYPE_CHECKING:
    import psycopg

T = TypeVar("T")

RESTART_SECONDS = 30
"""The patience of work that would fail a run."""


class Database:
    lifetime: ClassVar[str] = "process"

    def __init__(self, config: FleetConfig) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError:
            raise MissingExtraError("PostgreSQL", "fleet") from None
        self.takeover_seconds = config.takeover_seconds
        self._config = config
        self._links: dict[int, Link] = {}
        self.followed: set[Path] = set()
        """The folders of sessions that were checked for having moved."""

    @property
    def link(self) -> "Link":
        """Agents with settings of their own each have a `Database`, and share this. A fork makes its own."""
        if (process := os.getpid()) not in self._links:
            self._links[process] = self._shared_link()
        return self._links[process]

    def _shared_link(self) -> "Link":
        if self._config.postgres is None:
            raise ConfigError("Set postgres under [fleet], or start a fleet with: minimal-agent fleet dev")
        url = self._config.postgres.get_secret_value().strip()
        key = os.getpid(), url, self.takeover_seconds, self._config.connections
        with _linking:
            link = _links.get(key) or Link(*key[1:])
            return _links.setdefault(key, link)

    @property
    def conninfo(self) -> str:
        """For a connection of one's own. It holds the password."""
        return self.link.conninfo

    @property
    def process_id(self) -> int:
        """What `sessions.holder` is while this process holds a session."""
        return self.link.process_id

    @property
    def restart_patience(self) -> float:
        """A server that this process has never reached is not restarting, so it gets a quick answer."""
        return self.link.restart_seconds if self.link.reached else 2

    def run(self, work: "Callable[[psycopg.Connection[Any]], T]", *, patience: float = 2) -> T:
        """Lend `work` an autocommit connection. It runs again if that breaks, even after a commit."""
        return self.link.run(work, patience=patience)

    async def call(self, work: "Callable[[psycopg.Connection[Any]], T]", *, patience: float = 2) -> T:
        deadline = time.monotonic() + patience
        # The pauses are taken here, so that patient callers leave the threads to the rest.
        while True:
            try:
                return await asyncio.wrap_future(self.link.threads.submit(self.run, work, patience=0))
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(0.2)


class Link:
    """A process's connections to one database.

    They are made by whoever needs one. `psycopg_pool` makes them in the background, where it backs
    off and keeps the cause of a failure from the caller.
    """

    def __init__(self, url: str, takeover_seconds: float, size: int) -> None:
        self.takeover_seconds = takeover_seconds
        self.conninfo, self.address = _completed(url)
        self.process_id = new_token()
        self.reached = False
        self.restart_seconds: float = RESTART_SECONDS
        self.presence = Presence(self)
        self.releases = Releases(self)
        self.threads = ThreadPoolExecutor(size, "postgres")
        self._slots = threading.Semaphore(size)
        self._idle: list[psycopg.Connection[Any]] = []
        weakref.finalize(self, _close_all, self._idle, os.getpid())

    def run(self, work: "Callable[[psycopg.Connection[Any]], T]", *, patience: float = 2) -> T:
        import psycopg

        deadline, pause, stale = time.monotonic() + patience, 0.02, bool(self._idle)
        while True:
            try:
                with self._lent() as db:
                    return work(db)
            except psycopg.Error as error:
                cause = " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())
                if not _may_pass(error):
                    if isinstance(error, psycopg.errors.InsufficientPrivilege):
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
    def _lent(self) -> "Iterator[psycopg.Connection[Any]]":
        from psycopg.pq import TransactionStatus

        if not self._slots.acquire(timeout=RESTART_SECONDS + self.takeover_seconds):
            raise UnavailableError(f"PostgreSQL at {self.address} does not answer.")
        try:
            db = _taken(self._idle) or self._connect()
            try:
                yield db
            finally:
                if db.pgconn.transaction_status == TransactionStatus.IDLE:
                    self._idle.append(db)
                else:
                    db.close()
        finally:
            self._slots.release()

    def _connect(self) -> "psycopg.Connection[Any]":
        import psycopg

        db = psycopg.connect(self.conninfo, autocommit=True)
        try:
            pooled = is_pooled(db)
            if pooled and not self.reached:
                require_session_mode(db, self.conninfo, self.address)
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


def new_token() -> int:
    return secrets.randbits(62) + 1


def storable(text: str) -> str:
    """For a name in a `text` column, which holds no NUL or lone surrogate."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def _may_pass(error: "psycopg.Error") -> bool:
    from psycopg import OperationalError, errors

    passing = OperationalError, errors.IdleInTransactionSessionTimeout, errors.ReadOnlySqlTransaction
    return isinstance(error, passing)


def _completed(url: str) -> tuple[str, str]:
    """The connection string with our timeouts, and the address to name in errors."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    try:
        given = conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):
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


def _taken(connections: "list[psycopg.Connection[Any]]") -> "psycopg.Connection[Any] | None":
    try:
        return connections.pop()
    except IndexError:
        return None


def _close_all(connections: "list[psycopg.Connection[Any]]", owner: int) -> None:
    while owner == os.getpid() and (db := _taken(connections)):  # a fork must not end its parent's
        db.close()


_links: "weakref.WeakValueDictionary[object, Link]" = weakref.WeakValueDictionary()
_linking = threading.Lock()
