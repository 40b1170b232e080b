"""Spend on its way to the ledger. A call with no cap does not wait for its write, and a burst shares one."""

import asyncio
import logging
import math
import time
from datetime import date
from typing import ClassVar, Self

from .ledger import Amount, Entry, Ledger, LedgerError, Spend

BATCH_SECONDS = 0.1
SAVE_SECONDS = 2

Totals = dict[str, Amount]


class Tally:
    lifetime: ClassVar[str] = "process"

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._spend: dict[tuple[date, str, str, tuple[str, ...]], Spend] = {}
        self._released: list[str] = []
        self._timer_on: asyncio.AbstractEventLoop | None = None
        self._written_at = -math.inf
        self._writes: set[asyncio.Task[Totals]] = set()
        self._warned: set[object] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # The step that saves after each run is left out when an untrusted file deselects this plugin.
        await self.flush(SAVE_SECONDS)

    def add(self, entry: Entry) -> None:
        self._keep(entry)
        if (loop := asyncio.get_running_loop()) is not self._timer_on:
            self._timer_on = loop
            loop.call_later(max(0, self._written_at + BATCH_SECONDS - time.monotonic()), self._on_timer)

    def release(self, reservation: str) -> None:
        """It leaves the ledger in the same write as all that was added before it."""
        self._released.append(reservation)

    async def flush(self, timeout: float | None = None) -> Totals:
        """Returns the totals of the accounts written to. What cannot be written is kept for the next time."""
        self._start_write()
        loop = asyncio.get_running_loop()
        writes = [each for each in list(self._writes) if each.get_loop() is loop]
        done, _ = await asyncio.wait(writes, timeout=timeout) if writes else ((), ())
        return dict(
            sorted(total for write in done for total in write.result().items())
        )  # the latest is the most

    def warn_once(self, about: object, text: str) -> None:
        if about not in self._warned:
            self._warned.add(about)
            logging.getLogger("minimal_agent").warning("%s", text)

    def _keep(self, entry: Entry) -> None:
        earlier = self._spend.pop(key := entry[:4], None)
        self._spend[key] = earlier.plus(entry.spend) if earlier else entry.spend

    def _on_timer(self) -> None:
        self._timer_on = None
        self._start_write()

    def _start_write(self) -> None:
        if self._spend or self._released:
            self._written_at = time.monotonic()
            spend, released, self._spend, self._released = self._spend, self._released, {}, []
            task = asyncio.create_task(
                self._write([Entry(*key, each) for key, each in spend.items()], released)
            )
            self._writes.add(task)
            task.add_done_callback(self._writes.discard)

    async def _write(self, entries: list[Entry], released: list[str]) -> Totals:
        try:
            return await self._ledger.record(entries, released)
        except LedgerError as error:
            for entry in entries:
                self._keep(entry)
            self._released += released
            self.warn_once(LedgerError, f"Spend is not being recorded. {error}")
            return {}
