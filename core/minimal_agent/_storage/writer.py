"""The one path by which a session and its sub-agents write."""

import logging
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext, suppress
from enum import IntEnum
from functools import partial
from operator import itemgetter
from typing import TypeVar

from .._values.loops import off_loop
from ..errors import MinimalAgentError, SessionHaltedError, UnavailableError
from .allowance import QUICK_BYTES, allowance
from .store import Lease, Records

T = TypeVar("T")
Data = bytes | Callable[[], bytes]
"""Bytes that are slow to make can be left to the thread that writes them."""

BACKOFF_SECONDS = (0.02, 0.1, 0.4)
_HELD_ALREADY = nullcontext()


class Kind(IntEnum):
    """In the order of writing, so that a record never lands before what it refers to."""

    DATA = 0
    MESSAGES = 1
    JOURNAL = 2
    DOCUMENT = 3
    BLOB = 4
    AUDIT = 5


_REPLACED_WHOLE = Kind.DATA, Kind.DOCUMENT, Kind.BLOB
Batches = dict[tuple[Kind, str], list[Data]]
"""In the order of writing."""


class Writer:
    """Buffers while the session is held. Otherwise it takes the lease and writes through."""

    def __init__(self, records: Records, session_id: str) -> None:
        self.records = records
        self.halted: SessionHaltedError | None = None
        self.audit_failures = 0
        self.on_lease: Callable[[Lease], None] = lambda lease: None
        """Catches up with what other handles wrote."""
        self.on_held: Callable[[], None] = lambda: None
        self.on_halt: Callable[[SessionHaltedError], None] = lambda error: None
        self.on_audit_gap: Callable[[str], None] = lambda cause: None
        self._session_id = session_id
        self._pending: deque[tuple[Kind, str, Data]] = deque()
        self._sizes: dict[str, int] = {}
        self._unsynced: dict[str, Kind] = {}
        self._gap: str | None = None
        self._gap_reported = False
        self._lease: Lease | None = None
        self._holders = self._draining = self._releasing = 0
        self._lock = threading.RLock()
        self._counting = threading.Lock()
        """For the counts alone, so that the event loop need not wait for a write to join or leave."""
        self._ready = False
        """False while a new lease's repairs are being made, which no other thread may write into."""
        self._repairing: int | None = None

    @property
    def is_held(self) -> bool:
        return self._holders > 0

    @property
    def is_settled(self) -> bool:
        """Whether all that it was given has been stored."""
        return not (self._pending or self.halted or self.audit_failures)

    def write(self, kind: Kind, name: str, data: Data) -> None:
        """Queue a write. It lands at the next flush of whoever holds the session."""
        self._pending.append((kind, name, data))

    def mark_unsynced(self, kind: Kind, name: str) -> None:
        # As an empty append, since another thread may be at a barrier.
        self.write(kind, name, b"")

    def check(self) -> None:
        if self.halted:
            raise self.halted

    def held_now(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """For synchronous callers. Within a run, it costs nothing and writes nothing."""
        self.check()
        if self._holders and not durable and (self._ready or self._repairing == threading.get_ident()):
            return _HELD_ALREADY
        return self._holding(durable)

    @contextmanager
    def _holding(self, durable: bool) -> Iterator[None]:
        self._acquire()
        try:
            yield
        finally:
            self._release(durable)

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Hold the session, and end with a barrier."""
        self.check()
        acquired = False

        def acquire() -> None:
            nonlocal acquired
            self._acquire()
            acquired = True

        try:
            await off_loop(acquire)
            self.check()
            yield
        finally:
            if acquired:
                try:
                    if not self.halted:
                        await self.flush(durable=True)
                finally:
                    # On this thread, so that nothing is queued between the last write and the release.
                    self._leave(durable=False)

    @contextmanager
    def unheld(self) -> Iterator[bool]:
        """Whether nobody here holds the session. If so, nobody takes it within the block."""
        locked = self._lock.acquire(blocking=False)
        try:
            yield locked and not self._holders
        finally:
            if locked:
                self._lock.release()

    def extend_hold(self) -> Callable[[], None]:
        """If the session is held, keep it so until the result is called."""
        with self._counting:
            extended = self._holders > 0
            self._holders += extended

        def let_go() -> None:
            nonlocal extended
            if extended:
                extended = False
                self._leave(durable=True)

        return let_go

    async def flush(self, *, durable: bool = False) -> None:
        """Write what is queued. With `durable` it is a barrier: state survives a power cut."""
        self.check()
        # Another task may have taken what we queued, and still be writing it.
        if self._pending or self._draining or (durable and self._unsynced):
            try:
                self._draining += 1
                if durable or not self._append_here():
                    await off_loop(self._drain, durable)
                self.check()
            finally:
                self._draining -= 1
                self._report()

    def _acquire(self) -> None:
        with self._lock:
            with self._counting:
                if self._holders:
                    self._holders += 1
                    return
            lease = self._retrying(self.records.lease)
            try:
                self._retrying(lambda: self.on_lease(lease))
            except BaseException:
                lease.release()
                raise
            self._lease, self._gap_reported = lease, False
            self._sizes.clear()
            with self._counting:
                self._holders, self._repairing = 1, threading.get_ident()
            try:
                self.on_held()
                self._ready = True
            except BaseException:
                self._release(durable=False)
                raise

    def _leave(self, durable: bool) -> None:
        """What is queued is left to another holder, unless that one may have made its last write."""
        with self._counting:
            if self._holders > 1 and not (self._releasing or self.halted):
                self._holders -= 1
                return
        self._release(durable)

    def _release(self, durable: bool) -> None:
        with self._lock:
            with self._counting:
                self._releasing += 1
            try:
                self._drain(durable)
                self._report()
                self._drain(durable)
            finally:
                with self._counting:
                    self._holders -= 1
                    self._releasing -= 1
                    last = not self._holders
                if last and self._lease:
                    self._lease.release()
                    self._lease, self._ready = None, False
                if self.halted:
                    self._report()

    def _drain(self, durable: bool) -> None:
        with self._lock:
            lease = self._lease
            if lease is None or self.halted:
                return
            batches = self._take_pending()
            try:
                with lease.together():
                    self._store_all(lease, batches)
            except SessionHaltedError:
                raise
            except Exception as error:
                if any(kind <= Kind.DOCUMENT for kind, _ in batches):
                    raise self._halt(error) from error
                for _, name in batches:
                    self._audit_failed(name, error)
            if durable and self._unsynced:
                # Not retried: after a failed sync, the next one can succeed with the data gone.
                self._retrying(lambda: lease.sync(sorted(self._unsynced, key=self._unsynced.__getitem__)), ())
                self._unsynced.clear()

    def _append_here(self) -> bool:
        """Make small appends on this thread. False if anything is left, such as one that failed."""
        if self._draining > 1 or not allowance.is_open or not self._lock.acquire(blocking=False):
            return False
        try:
            lease, began = self._lease, time.monotonic()
            if not (lease and lease.appends_quickly) or self.halted:
                return False
            batches = self._take_pending()
            try:
                with suppress(Exception):  # a thread tries again, and reports it
                    for (kind, name), items in list(batches.items()):
                        # Only a stream that has been mended has a size.
                        if name not in self._sizes or not _is_small(items):
                            break
                        self._store(lease, kind, name, items)
                        del batches[kind, name]
            finally:
                left = [(*key, data) for key, items in batches.items() for data in items]
                self._pending.extendleft(reversed(left))
            allowance.spend(time.monotonic() - began)
            return not left
        finally:
            self._lock.release()

    def _take_pending(self) -> Batches:
        batches: Batches = {}
        while self._pending:
            kind, name, data = self._pending.popleft()
            batches.setdefault((kind, name), []).append(data)
        return {key: batches[key] for key in sorted(batches, key=itemgetter(0))}

    def _store_all(self, lease: Lease, batches: Batches) -> None:
        for (kind, name), items in batches.items():
            if kind <= Kind.DOCUMENT:
                self._retrying(partial(self._store, lease, kind, name, items))
                continue
            try:
                self._store(lease, kind, name, items)
            except Exception as error:
                self._audit_failed(name, error)

    def _audit_failed(self, name: str, error: Exception) -> None:
        self._sizes.pop(name, None)
        self.audit_failures += 1
        self._gap = f"{name}: {error}"

    def _store(self, lease: Lease, kind: Kind, name: str, given: list[Data]) -> None:
        items = [each() if callable(each) else each for each in given]
        if kind in _REPLACED_WHOLE:
            lease.put(name, items[-1], durable=kind is not Kind.BLOB)
            return
        if name not in self._sizes:
            self._sizes[name] = lease.mend(name)
        data = b"".join(items)
        lease.append(name, data, self._sizes[name])
        self._sizes[name] += len(data)
        if kind is not Kind.AUDIT:
            self._unsynced[name] = kind

    def _retrying(self, work: Callable[[], T], pauses: tuple[float, ...] = BACKOFF_SECONDS) -> T:
        try:
            for pause in pauses:
                try:
                    return work()
                except UnavailableError:
                    raise  # the store has waited already
                except OSError:
                    time.sleep(pause)
            return work()
        except Exception as error:
            if self._lease is None and isinstance(error, MinimalAgentError):
                raise  # refused before anything was written
            raise self._halt(error) from error

    def _halt(self, error: Exception) -> SessionHaltedError:
        self.halted = SessionHaltedError(
            f"Session {self._session_id} is halted, because its records cannot be written: "
            f"{str(error).rstrip('.')}. What was saved is safe. Fix the cause, then load the session again."
        )
        return self.halted

    def _report(self) -> None:
        """Tell the session, on its own thread, of what went wrong in the writing one."""
        if self.halted:
            report, self.on_halt = self.on_halt, lambda error: None
            report(self.halted)
        elif self._gap and not self._gap_reported:
            gap, self._gap, self._gap_reported = self._gap, None, True
            logging.getLogger("minimal_agent").warning(
                "Session %s has a gap in its audit: %s", self._session_id, gap
            )
            self.on_audit_gap(gap)


def _is_small(items: list[Data]) -> bool:
    return sum([QUICK_BYTES if callable(each) else len(each) for each in items]) < QUICK_BYTES
