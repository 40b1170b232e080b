"""One connection that hears when sessions change. It only spares a wait: what is true is in the tables."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..postgres.database import CHANNEL, Database

RECONNECT_SECONDS = 0.5


class Listener:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watchers: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        self._task: asyncio.Task[None] | None = None
        self.outages = 0

    @contextmanager
    def watching(self, topic: str, changed: Callable[[], None]) -> Iterator[None]:
        """A topic is a session's key, or "mail KEY"."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._listen())
        self._watchers[topic].append(changed)
        try:
            yield
        finally:
            self._watchers[topic].remove(changed)
            if not self._watchers[topic]:
                del self._watchers[topic]

    async def aclose(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def _listen(self) -> None:
        import psycopg

        while True:
            with suppress(psycopg.Error):
                connecting = psycopg.AsyncConnection.connect(self._database.link.conninfo, autocommit=True)
                async with await connecting as connection:
                    await connection.execute(f"LISTEN {CHANNEL}")
                    for topic in list(self._watchers):  # for what nobody heard
                        self._tell(topic)
                    async for notice in connection.notifies():
                        self._tell(notice.payload)
            self.outages += 1
            await asyncio.sleep(RECONNECT_SECONDS)

    def _tell(self, topic: str) -> None:
        for changed in self._watchers.get(topic, ()):
            changed()
