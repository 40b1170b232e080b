"""A session's recent events, which any number of readers follow at their own pace."""

import asyncio
import secrets
import time
from collections import deque

from minimal_agent.bus import Event

CAPACITY = 4096


class Feed:
    """Readers share one bounded buffer, so a slow one costs nothing."""

    def __init__(self) -> None:
        self.count = 0
        self.closed = False
        self.added_at = time.monotonic()
        """When the latest event came."""
        self._epoch = secrets.token_hex(4)
        self._recent: deque[Event] = deque(maxlen=CAPACITY)
        self._changed = asyncio.Event()

    def add(self, event: Event) -> None:
        self._recent.append(event)
        self.count += 1
        self.added_at = time.monotonic()
        self._wake()

    def close(self) -> None:
        self.closed = True
        self._wake()

    def cursor(self, seq: int) -> str:
        return f"{self._epoch}-{seq}"

    def seq_of(self, cursor: str | None) -> int | None:
        """None for a cursor from before a restart."""
        epoch, _, seq = (cursor or "").partition("-")
        if epoch != self._epoch or not seq.isdecimal() or len(seq) > 18:
            return None
        return int(seq) if int(seq) <= self.count else None

    def after(self, seq: int) -> Event | None:
        """The next event, or None if it is no longer kept."""
        return self._recent[seq - self.count] if self.count - seq <= len(self._recent) else None

    async def changed(self) -> None:
        await self._changed.wait()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()
