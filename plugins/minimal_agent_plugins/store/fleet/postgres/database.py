"""The way into PostgreSQL. Its driver is imported only once a database is set."""

import asyncio
import os
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

from minimal_agent.errors import ConfigError, MissingExtraError, UnavailableError
from minimal_agent_plugins._shared.text import escaped

from ..config import FleetConfig

if TYPE_CHECKING:
    import psycopg

    from .link import Link

Connection: TypeAlias = "psycopg.Connection[Any]"
T = TypeVar("T")

CHANNEL = "minimal_agent"
"""Told a session's key when it changes, is released or is deleted, and "mail KEY" when it gets mail."""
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
        self.project = config.project
        self._config = config
        self._links: dict[int, Link] = {}
        self.followed: set[Path] = set()
        """The folders of sessions that were checked for having moved."""

    def place(self, folder: Path | str) -> str:
        """What the rows that belong to a folder are kept under: the project, or with none its path."""
        return f"project:{self.project}" if self.project else str(folder)

    @property
    def link(self) -> "Link":
        """Agents with settings of their own each have a `Database`, and share this. A fork makes its own."""
        if (process := os.getpid()) not in self._links:
            self._links[process] = self._shared_link()
        return self._links[process]

    def _shared_link(self) -> "Link":
        from .link import Link

        if self._config.postgres is None:
            raise ConfigError("Set postgres under [fleet], or start a fleet with: minimal-agent fleet dev")
        url = self._config.postgres.get_secret_value().strip()
        key = os.getpid(), url, self.takeover_seconds, self._config.connections
        with _linking:
            link = _links.get(key) or Link(*key[1:])
            return _links.setdefault(key, link)

    @property
    def restart_patience(self) -> float:
        """A server that this process has never reached is not restarting, so it gets a quick answer."""
        return self.link.restart_seconds if self.link.reached else 2

    def run(self, work: Callable[[Connection], T], *, patience: float = 2) -> T:
        """Lend `work` an autocommit connection. It runs again if that breaks, even after a commit."""
        return self.link.run(work, patience=patience)

    async def call(self, work: Callable[[Connection], T], *, patience: float = 2) -> T:
        deadline = time.monotonic() + patience
        # The pauses are taken here, so that patient callers leave the threads to the rest.
        while True:
            try:
                return await asyncio.wrap_future(self.link.threads.submit(self.run, work, patience=0))
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(0.2)

    def query(self, statement: str, *values: object) -> list[Any]:
        """The rows of one statement, for a caller that can wait out a restart."""
        return self.run(lambda db: _rows(db, statement, values), patience=self.restart_patience)

    async def fetch(self, statement: str, *values: object, **named: object) -> list[Any]:
        """The rows of one statement that is safe to repeat."""
        return await self.call(lambda db: _rows(db, statement, named or values))


def _rows(db: Connection, statement: str, values: Sequence[object] | Mapping[str, object]) -> list[Any]:
    cursor = db.execute(statement, values, binary=True)
    return cursor.fetchall() if cursor.description else []


def new_token() -> int:
    return secrets.randbits(62) + 1


def storable(text: str) -> str:
    """For a name in a `text` column, which holds no NUL or lone surrogate."""
    return escaped(text).replace("\0", r"\x00")


_links: "weakref.WeakValueDictionary[object, Link]" = weakref.WeakValueDictionary()
_linking = threading.Lock()
