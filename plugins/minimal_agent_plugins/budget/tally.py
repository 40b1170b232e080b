"""Spend on its way to the ledger. A burst of calls shares one write, and none of them waits for it."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable
from datetime import date
from typing import ClassVar, Self
from weakref import WeakSet

from minimal_agent.plugins import finish
from minimal_agent_plugins._shared.log import log

from .ledger import Amount, Cap, Entry, Hold, Ledger, LedgerError, Spend

BATCH_SECONDS = 0.1
SAVE_SECONDS = 2
NOTE_SECONDS = 0.25
"""A call under no cap that takes longer is noted in the ledger, so that it counts if the process dies."""

Watched = dict[object, Callable[[], None]]


class Tally:
    lifetime: ClassVar[str] = "process"

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._warned: set[object] = set()
        self.reset()
        _tallies.add(self)

    def reset(self) -> None:
        """With nothing to write, as in a forked child, whose parent writes what there was."""
        self._lock = threading.Lock()
        """For what waits to be written, which agents on other threads add to."""
        self._spend: dict[tuple[date, str, str, tuple[str, ...]], Spend] = {}
        self._released: list[str] = []
        self._warn_at: dict[Cap, float] = {}
        self._timer_on: asyncio.AbstractEventLoop | None = None
        self._written_at = -math.inf
        self._watched: tuple[object, float, Watched] = None, 0, {}
        self._latest: dict[asyncio.AbstractEventLoop, asyncio.Task[set[str]]] = {}
        self._gathering: dict[asyncio.AbstractEventLoop, dict[str, Hold]] = {}
        """The reservations for the write that has not begun, if there is one."""

    @property
    def is_idle(self) -> bool:
        """Whether nothing was written lately, and no write is under way."""
        quiet = time.monotonic() - self._written_at >= BATCH_SECONDS
        return quiet and asyncio.get_running_loop() not in self._latest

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
        with self._lock:
            self._released.append(reservation)
        self._write_soon()

    def slow_calls(self) -> Watched:
        """What is still in it within `NOTE_SECONDS` is called. Calls that begin together share one timer."""
        loop, now = asyncio.get_running_loop(), time.monotonic()
        on_loop, since, watched = self._watched
        if on_loop is not loop or now - since > NOTE_SECONDS / 5:
            watched = {}
            self._watched = loop, now, watched
            loop.call_later(NOTE_SECONDS, _call_all, watched)
        return watched

    def note(self, hold: Hold) -> None:
        """Like `reserve`, for a call under no cap, which does not wait for the write."""
        self._next_write()[hold.id] = hold

    def drop_note(self, hold: Hold) -> None:
        unwritten = self._gathering.get(asyncio.get_running_loop(), {})
        if not unwritten.pop(hold.id, None):
            self.release(hold.id)

    def watch(self, cap: Cap, ratio: float) -> None:
        """Warn if the next write takes the cap's account to that share of it."""
        with self._lock:
            self._warn_at[cap] = ratio * cap.value

    async def reserve(self, hold: Hold) -> bool:
        """After all that was added. It runs to its end, so that after a cancel its release comes later."""
        self._next_write()[hold.id] = hold
        return hold.id in await finish(self._latest[asyncio.get_running_loop()])

    async def flush(self, timeout: float | None = None) -> None:
        """What cannot be written is kept for the next time."""
        if self._spend or self._released:
            self._next_write()
        if write := self._latest.get(asyncio.get_running_loop()):
            await asyncio.wait([write], timeout=timeout)

    def warn_once(self, about: object, text: str) -> None:
        if about not in self._warned:
            self._warned.add(about)
            log.warning("%s", text)

    def _keep(self, entry: Entry) -> None:
        with self._lock:
            earlier = self._spend.pop(key := entry[:4], None)
            self._spend[key] = earlier.plus(entry.spend) if earlier else entry.spend

    def _write_soon(self) -> None:
        if (loop := asyncio.get_running_loop()) is not self._timer_on:
            self._timer_on = loop
            loop.call_later(max(0, self._written_at + BATCH_SECONDS - time.monotonic()), self._on_timer)

    def _on_timer(self) -> None:
        self._timer_on = None
        if self._spend or self._released:
            self._next_write()

    def _next_write(self) -> dict[str, Hold]:
        """One write at a time, and the next takes all that has gathered meanwhile."""
        loop = asyncio.get_running_loop()
        if loop not in self._gathering:
            self._gathering[loop] = {}
            self._latest[loop] = task = loop.create_task(self._write(self._latest.get(loop)))
            task.add_done_callback(self._forget)
        return self._gathering[loop]

    def _forget(self, write: "asyncio.Task[set[str]]") -> None:
        if self._latest.get(loop := write.get_loop()) is write:
            del self._latest[loop]
            self._gathering.pop(loop, None)  # it was cancelled before it began

    async def _write(self, earlier: "asyncio.Task[set[str]] | None") -> set[str]:
        """Returns the ids of the reservations that were granted."""
        # An eager task would otherwise begin before its first reservation has joined.
        await (asyncio.wait([earlier]) if earlier else asyncio.sleep(0))
        holds = list(self._gathering.pop(asyncio.get_running_loop()).values())
        with self._lock:
            spend, released, warn_at = self._spend, self._released, self._warn_at
            self._spend, self._released, self._warn_at, self._written_at = {}, [], {}, time.monotonic()
        entries = [Entry(*key, each) for key, each in spend.items()]
        try:
            totals, granted = await self._ledger.record_and_reserve(entries, released, holds)
        except LedgerError as error:
            for entry in entries:
                self._keep(entry)
            with self._lock:
                self._released += released
            if not holds:  # whoever wants one finds out why, and says so
                self.warn_once(LedgerError, f"Spend is not being recorded. {error}")
            return set()
        for cap, level in warn_at.items():
            if (spent := totals.get(cap.account, Amount()).of(cap.unit)) >= level:
                self.warn_once(cap.for_anyone, f"Spent {cap.show(spent)} of {cap}.")
        return granted


def _call_all(watched: Watched) -> None:
    for note in watched.values():
        note()


_tallies: WeakSet[Tally] = WeakSet()


async def flush_all() -> None:
    """Other agents' too, whose event loop may be blocked by the very tool that is waiting for room."""
    for tally in list(_tallies):
        await tally.flush(SAVE_SECONDS)


def _after_fork() -> None:
    for tally in _tallies:
        tally.reset()


os.register_at_fork(after_in_child=_after_fork)
