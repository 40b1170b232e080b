"""How a process shows that it lives, and gives its leases back."""

import selectors
import threading
import time
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from psycopg import Connection, Error, OperationalError, connect

from minimal_agent.errors import UnavailableError
from minimal_agent_plugins._shared.log import log

from .database import CHANNEL

if TYPE_CHECKING:
    from .link import Link

RELEASE_SECONDS = 0.02
_ARRIVAL_SECONDS = 5
_RELEASE = f"""
WITH freed AS (
    UPDATE sessions SET holder = NULL
    WHERE (key, token) IN (SELECT * FROM unnest(%s::bigint[], %s::bigint[])) AND holder = %s RETURNING key
) SELECT pg_notify('{CHANNEL}', key::text) FROM freed"""


class Presence:
    """An advisory lock, on a connection that the server ends if it goes silent."""

    def __init__(self, link: "Link") -> None:
        self.confirmed = False
        self._link = link
        self._started = threading.Lock()

    def confirm(self, db: Connection[Any]) -> None:
        """Return once others can see it. For work that `run` repeats."""
        link, deadline = self._link, time.monotonic() + _ARRIVAL_SECONDS
        if self._started.acquire(blocking=False):
            arguments = weakref.ref(self), link.conninfo, link.process_id, link.takeover_seconds
            threading.Thread(target=_stay, args=arguments, name="postgres-presence", daemon=True).start()
        while db.execute("SELECT is_present(%s)", (link.process_id,)).fetchone() != (True,):
            if time.monotonic() > deadline:
                raise OperationalError("it gives this process no connection to show that it lives")
            time.sleep(0.005)
        self.confirmed = True


def _stay(owner: "weakref.ref[Presence]", conninfo: str, process_id: int, seconds: float) -> None:
    heard = time.monotonic()
    while owner():
        with (
            suppress(Error),
            connect(conninfo, autocommit=True) as db,
            selectors.DefaultSelector() as news,
        ):
            db.execute("SELECT set_config('idle_session_timeout', %s, false)", (str(int(seconds * 1000)),))
            db.execute("SELECT pg_advisory_lock(%s)", (process_id,))
            news.register(db.fileno(), selectors.EVENT_READ)
            while owner():
                news.select(seconds / 4)  # ends early if the server hangs up
                heard = time.monotonic()
                db.execute("SELECT 1")
        time.sleep(pause_after(time.monotonic() - heard, seconds))


def pause_after(outage: float, takeover_seconds: float) -> float:
    """Short through a restart, so that no session is taken over. A server that stays away is asked less."""
    return max(0.1, min(outage / 50, takeover_seconds / 4, 2))


class Releases:
    """Written by a thread, since the event loop asks for them and the database may be down."""

    def __init__(self, link: "Link") -> None:
        self._link = link
        self._waiting: dict[tuple[int, int], threading.Event] = {}
        self._lock = threading.Lock()
        self._writing = False

    def add(self, key: int, token: int) -> None:
        with self._lock:
            done = self._waiting[key, token] = threading.Event()
            behind, self._writing = self._writing, True
        if not behind:
            threading.Thread(target=self._write, name="postgres-release", daemon=True).start()
            done.wait(RELEASE_SECONDS)

    def tokens(self, key: int | None = None) -> list[int]:
        """Of the leases that are over, though the database may not know yet."""
        with self._lock:
            return [token for each, token in self._waiting if key in (None, each)]

    def _write(self) -> None:
        while True:
            with self._lock:
                batch = sorted(self._waiting)
                if not batch:
                    self._writing = False
                    return
            arguments = *map(list, zip(*batch, strict=True)), self._link.process_id
            try:
                self._link.run(lambda db: db.execute(_RELEASE, arguments), patience=2)  # noqa: B023
            except UnavailableError:
                continue
            except Exception as error:
                log.warning("A session is not released yet: %s", error)
                time.sleep(self._link.takeover_seconds)
                continue
            with self._lock:
                for each in batch:
                    self._waiting.pop(each).set()
