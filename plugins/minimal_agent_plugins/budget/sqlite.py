"""The ledger as a SQLite file in the user's directory."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from datetime import date
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from minimal_agent.config import user_dir
from minimal_agent.plugins import off_loop

from .ledger import UNCONFIRMED, Amount, Cap, Entry, Hold, Ledger, LedgerError, Spend, Standing

if TYPE_CHECKING:
    from sqlite3 import Connection

T = TypeVar("T")

VERSION = 1
BUSY_SECONDS = 10
_PAGE = 4096  # the file is no larger than this until it has its tables
_ROWS_AT_ONCE = 100  # an old SQLite takes 999 values in a statement
_SPEND = ", ".join(Spend._fields)
_SCHEMA = (
    "CREATE TABLE totals (account TEXT PRIMARY KEY, usd, tokens) WITHOUT ROWID",
    f"CREATE TABLE spend (day, agent, model, {_SPEND}, PRIMARY KEY (day, agent, model)) WITHOUT ROWID",
    # `pid` is null once the process is known to be dead.
    f"CREATE TABLE holds (id TEXT PRIMARY KEY, pid, born, day, agent, model, {_SPEND}) WITHOUT ROWID",
    "CREATE TABLE held (account, id REFERENCES holds ON DELETE CASCADE, usd, tokens, PRIMARY KEY (account, "
    "id)) WITHOUT ROWID",
    "CREATE INDEX held_by_id ON held (id)",
    "CREATE TABLE calls (model, at)",
    f"PRAGMA user_version = {VERSION}",
)
_ADD_SPEND = "INSERT INTO spend VALUES {} ON CONFLICT (day, agent, model) DO UPDATE SET " + ", ".join(
    f"{name} = {name} + excluded.{name}" for name in Spend._fields
)
_ADD_TOTAL = (
    "INSERT INTO totals VALUES {} "
    "ON CONFLICT (account) DO UPDATE SET usd = usd + excluded.usd, tokens = tokens + excluded.tokens"
)
_STANDING = """
SELECT live, total(usd), total(tokens) FROM (
    SELECT 0 AS live, usd, tokens FROM totals WHERE account = :account
    UNION ALL SELECT pid IS NOT NULL, held.usd, tokens
    FROM held JOIN holds USING (id) WHERE account = :account
) GROUP BY live"""
_USED = """
SELECT total(usd), total(tokens) FROM (
    SELECT usd, tokens FROM totals WHERE account = ?1
    UNION ALL SELECT usd, tokens FROM held WHERE account = ?1
)"""
# "0" follows "/".
_FORGET = """
DELETE FROM {} WHERE (account IN (?1, ?1 || ?2) OR (account > ?1 || '/' AND account < ?1 || '0'))
AND account NOT IN ({})"""
_REPORT = f"""
SELECT day, agent, model, {", ".join(f"sum({name})" for name in Spend._fields)} FROM (
    SELECT * FROM spend UNION ALL SELECT day, agent, model, {_SPEND} FROM holds WHERE pid IS NULL
) WHERE day >= ? GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""


class SqliteLedger(Ledger):
    def __init__(self) -> None:
        self.path = user_dir() / "ledger.sqlite"
        self._db: Connection | None = None
        # Its own thread, so that waiting for the file's lock holds up no session's writes.
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._in_use = threading.Lock()
        with _forking:
            _ledgers.add(self)

    def before_fork(self) -> None:
        """A connection that crosses a fork breaks SQLite's locks, so each side opens a new one."""
        self._in_use.acquire()
        if self._db:
            self._db.close()
            self._db = None

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._thread = ThreadPoolExecutor(1, "ledger")
        self._in_use.release()

    async def reserve(self, id: str, entry: Entry, caps: Sequence[Cap]) -> bool:
        return id in await self._transact(lambda db: _reserve(db, [Hold(id, entry, caps)]), durable=True)

    async def record(self, entries: Sequence[Entry], release: Collection[str] = ()) -> dict[str, Amount]:
        return await self._transact(lambda db: _record(db, entries, release))

    async def record_and_reserve(
        self, entries: Sequence[Entry], release: Collection[str], holds: Sequence[Hold]
    ) -> tuple[dict[str, Amount], set[str]]:
        def work(db: "Connection") -> tuple[dict[str, Amount], set[str]]:
            return _record(db, entries, release), _reserve(db, holds)

        return await self._transact(work, durable=bool(holds))

    async def standing(self, accounts: Collection[str]) -> dict[str, Standing]:
        def work(db: "Connection") -> dict[str, Standing]:
            _mark_dead(db)
            return {account: _standing(db, account) for account in accounts}

        return await self._transact(work)

    async def forget(self, accounts: Collection[str], keep: Collection[str] = ()) -> int:
        def work(db: "Connection") -> int:
            db.execute("PRAGMA secure_delete = ON")
            rows = [(account, UNCONFIRMED, *keep) for account in accounts]
            kept = ", ".join(f"?{3 + index}" for index in range(len(keep)))
            db.executemany(_FORGET.format("held", kept), rows)
            return db.executemany(_FORGET.format("totals", kept), rows).rowcount

        if not await off_loop(self.path.exists):
            return 0
        return await off_loop(self._run, work, True, True, threads=self._thread)

    async def admit(self, model: str, per_minute: int) -> float:
        def work(db: "Connection") -> float:
            now = time.time()
            db.execute("DELETE FROM calls WHERE at <= ?", (now - 60,))
            db.execute("UPDATE calls SET at = :now WHERE at > :now", {"now": now})  # the clock was set back
            query = "SELECT at FROM calls WHERE model = ? ORDER BY at DESC LIMIT 1 OFFSET ?"
            if row := db.execute(query, (model, per_minute - 1)).fetchone():
                return float(row[0] + 60 - now)
            db.execute("INSERT INTO calls VALUES (?, ?)", (model, now))
            return 0

        return await self._transact(work)

    async def report(self, since: date) -> list[Entry]:
        def work(db: "Connection") -> list[Entry]:
            _mark_dead(db)
            rows = db.execute(_REPORT, (str(since),))
            return [
                Entry(date.fromisoformat(day), agent, model, (), Spend(*rest))
                for day, agent, model, *rest in rows
            ]

        return await self._transact(work)

    async def _transact(self, work: "Callable[[Connection], T]", *, durable: bool = False) -> T:
        return await off_loop(self._run, work, durable, threads=self._thread)

    def _run(self, work: "Callable[[Connection], T]", durable: bool, scrub: bool = False) -> T:
        import sqlite3

        try:
            with self._in_use:
                db = self._db = self._db or self._open()
                db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    result = work(db)
                if scrub:  # free pages and the write-ahead log keep what was deleted
                    db.execute("VACUUM")
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return result
        except (sqlite3.Error, OSError) as error:
            raise LedgerError(
                f"The ledger {self.path} cannot be used: {error}. If it is damaged, move it away "
                "to count from zero."
            ) from error

    def _open(self) -> "Connection":
        import sqlite3

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._turn_to_create():
            # Closing any other handle to the file would drop this process's locks on it, so it is not
            # touched.
            db = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare(db)
            except BaseException:
                db.close()
                raise
        weakref.finalize(self, db.close)
        return db

    def _turn_to_create(self) -> AbstractContextManager[object]:
        """SQLite does not wait its turn to switch to WAL, so those who may find it new take turns."""
        if self.path.exists() and self.path.stat().st_size > _PAGE:
            return nullcontext()
        from filelock import FileLock

        return FileLock(f"{self.path}.lock", timeout=BUSY_SECONDS)

    def _prepare(self, db: "Connection") -> None:
        db.execute("PRAGMA foreign_keys = ON")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise LedgerError(
                f"The ledger {self.path} has the newer format {version}. Upgrade minimal-agent."
            )
        if not version:
            self.path.chmod(0o600)
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(f"BEGIN IMMEDIATE; {'; '.join(_SCHEMA)}; COMMIT")


def _reserve(db: "Connection", holds: Sequence[Hold]) -> set[str]:
    """Returns the ids of those that fit. Those under no cap go in first, with a few statements for all."""
    granted = [hold for hold in holds if not hold.caps]
    _insert(db, granted)
    for hold in holds:
        if hold.caps and all(_fits(db, hold.entry.spend.amount, cap) for cap in hold.caps):
            _insert(db, [hold])
            granted.append(hold)
    return {hold.id for hold in granted}


def _fits(db: "Connection", more: Amount, cap: Cap) -> bool:
    return Amount(*db.execute(_USED, (cap.account,)).fetchone()).of(cap.unit) + more.of(cap.unit) <= cap.value


def _insert(db: "Connection", holds: Sequence[Hold]) -> None:
    pid, held = os.getpid(), []
    for id, entry, _ in holds:
        usd, tokens = entry.spend.amount
        held += [(account, id, usd, tokens) for account in entry.accounts]
    rows = [(id, pid, _own_birth(pid), *_row(entry)) for id, entry, _ in holds]
    _for_rows(db, "INSERT INTO holds VALUES {}", rows)
    _for_rows(db, "INSERT INTO held VALUES {}", held)


def _record(db: "Connection", entries: Sequence[Entry], release: Collection[str]) -> dict[str, Amount]:
    _for_rows(db, "DELETE FROM holds WHERE id IN (VALUES {})", [(id,) for id in release])
    _for_rows(db, _ADD_SPEND, [_row(entry) for entry in entries])
    amounts = [(each.accounts, each.spend.amount) for each in entries]
    added = [(name, *amount) for accounts, amount in amounts for name in accounts]
    _for_rows(db, _ADD_TOTAL, added)
    query = "SELECT * FROM totals WHERE account IN (VALUES {})"  # RETURNING would need SQLite 3.35
    totals = _for_rows(db, query, list({row[:1] for row in added}))
    return {name: Amount(usd, tokens) for name, usd, tokens in totals}


def _for_rows(db: "Connection", statement: str, rows: Sequence[tuple[object, ...]]) -> list[Any]:
    """Not `executemany`, which contends with the event loop for the interpreter at every row."""
    found: list[Any] = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        marks = f"({', '.join('?' * len(some[0]))})"
        found += db.execute(statement.format(", ".join([marks] * len(some))), [*chain.from_iterable(some)])
    return found


def _row(entry: Entry) -> tuple[object, ...]:
    return str(entry.day), entry.agent, entry.model, *entry.spend


def _standing(db: "Connection", account: str) -> Standing:
    sums = {
        live: Amount(usd, int(tokens)) for live, usd, tokens in db.execute(_STANDING, {"account": account})
    }
    return Standing(sums.get(0, Amount()), sums.get(1, Amount()))


def _mark_dead(db: "Connection") -> None:
    """A mistake here is safe: the hold counts either way, and its owner can still settle it."""
    for pid, born in db.execute("SELECT DISTINCT pid, born FROM holds WHERE pid IS NOT NULL").fetchall():
        if _birth(pid) != born:
            db.execute("UPDATE holds SET pid = NULL WHERE pid = ? AND born = ?", (pid, born))


def _birth(pid: int) -> float | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.Error:
        return None


_own_birth = cache(_birth)

_ledgers: weakref.WeakSet[SqliteLedger] = weakref.WeakSet()
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    for ledger in _ledgers:
        ledger.before_fork()


def _after_fork(*, in_child: bool) -> None:
    for ledger in _ledgers:
        ledger.after_fork(in_child=in_child)
    _forking.release()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=partial(_after_fork, in_child=False),
    after_in_child=partial(_after_fork, in_child=True),
)
