"""Spend on its way to the ledger. No call waits for it to be written, and a burst shares one write."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from minimal_agent.plugins import finish

from .ledger import Amount, Cap, Entry, Ledger, LedgerError, Spend

T = TypeVar("T")

BATCH_SECONDS = 0.1
SAVE_SECONDS = 2


class _Batch(NamedTuple):
    entries: list[Entry]
    released: list[str]
    totals: dict[str, Amount]
    """For its writer to fill in."""


class Tally:
    lifetime: ClassVar[str] = "process"

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._spend: dict[tuple[date, str, str, tuple[str, ...]], Spend] = {}
        self._released: list[str] = []
        self._warn_at: dict[Cap, float] = {}
        self._timer_on: asyncio.AbstractEventLoop | None = None
        self._written_at = -math.inf
        self._latest: dict[asyncio.AbstractEventLoop, asyncio.Task[Any]] = {}
        self._gathering: asyncio.Task[None] | None = None
        self._warned: set[object] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # The step that saves after each run is left out when an untrusted file deselects this plugin.
        await self.flush(SAVE_SECONDS)

    def add(self, entry: Entry) -> None:
        self._keep(entry)
        self._write_soon()

    def release(self, reservation: str) -> None:
        """It leaves the ledger in the same write as all that was added before it."""
        self._released.append(reservation)
        self._write_soon()

    def watch(self, cap: Cap, ratio: float) -> None:
        """Warn if the next write takes the cap's account to that share of it."""
        self._warn_at[cap] = ratio * cap.value

    async def reserve(self, id: str, entry: Entry, caps: Sequence[Cap]) -> bool:
        """After all that was added. It runs to its end, so that after a cancel its release comes later."""
        if asyncio.get_running_loop() in self._latest:
            await self.flush()
        elif self._spend or self._released:
            return await finish(self._track(asyncio.create_task(self._write_and_reserve(id, entry, caps))))
        return await finish(asyncio.ensure_future(self._ledger.reserve(id, entry, caps)))

    async def flush(self, timeout: float | None = None) -> None:
        """What cannot be written is kept for the next time."""
        self._start_write()
        if write := self._latest.get(asyncio.get_running_loop()):
            await asyncio.wait([write], timeout=timeout)

    def warn_once(self, about: object, text: str) -> None:
        if about not in self._warned:
            self._warned.add(about)
            logging.getLogger("minimal_agent").warning("%s", text)

    def _keep(self, entry: Entry) -> None:
        earlier = self._spend.pop(key := entry[:4], None)
        self._spend[key] = earlier.plus(entry.spend) if earlier else entry.spend

    def _write_soon(self) -> None:
        if (loop := asyncio.get_running_loop()) is not self._timer_on:
            self._timer_on = loop
            loop.call_later(max(0, self._written_at + BATCH_SECONDS - time.monotonic()), self._on_timer)

    def _on_timer(self) -> None:
        self._timer_on = None
        self._start_write()

    def _start_write(self) -> None:
        """One write at a time, and the next takes all that has gathered meanwhile."""
        earlier = self._latest.get(asyncio.get_running_loop())
        if (self._spend or self._released) and (earlier is None or earlier is not self._gathering):
            self._gathering = self._track(asyncio.create_task(self._write(earlier)))

    def _track(self, write: "asyncio.Task[T]") -> "asyncio.Task[T]":
        def forget(_: object) -> None:
            if self._latest.get(write.get_loop()) is write:
                del self._latest[write.get_loop()]

        self._latest[write.get_loop()] = write
        write.add_done_callback(forget)
        return write

    async def _write(self, earlier: "asyncio.Task[Any] | None") -> None:
        if earlier:
            await asyncio.wait([earlier])
        self._gathering = None
        with suppress(LedgerError), self._batch() as (entries, released, totals):
            totals |= await self._ledger.record(entries, released)

    async def _write_and_reserve(self, id: str, entry: Entry, caps: Sequence[Cap]) -> bool:
        with self._batch() as (entries, released, totals):
            new, taken = await self._ledger.record_and_reserve(entries, released, id, entry, caps)
            totals |= new
        return taken

    @contextmanager
    def _batch(self) -> Iterator[_Batch]:
        batch = _Batch([Entry(*key, each) for key, each in self._spend.items()], self._released, {})
        warn_at, self._warn_at, self._spend, self._released = self._warn_at, {}, {}, []
        self._written_at = time.monotonic()
        try:
            yield batch
        except LedgerError as error:
            for entry in batch.entries:
                self._keep(entry)
            self._released += batch.released
            self.warn_once(LedgerError, f"Spend is not being recorded. {error}")
            raise
        for cap, level in warn_at.items():
            if (spent := batch.totals.get(cap.account, Amount()).of(cap.unit)) >= level:
                self.warn_once(cap, f"Spent {cap.show(spent)} of {cap}.")
