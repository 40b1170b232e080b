"""The ledger of sessions that are kept in memory."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path
from weakref import WeakKeyDictionary

from minimal_agent.session import Store
from minimal_agent_plugins._shared.log import log

from .ledger import UNCONFIRMED, Amount, Cap, Entry, Ledger, Spend, Standing

_SESSION = "session:"


class _Books:
    """What one store's agents have spent."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.totals: dict[str, Amount] = {}
        self.spend: dict[tuple[date, str, str], Spend] = {}
        self.holds: dict[str, Entry] = {}
        self.calls: defaultdict[str, deque[float]] = defaultdict(deque)
        self.warned: set[str] = set()
        self._of_session: defaultdict[str, set[str]] = defaultdict(set)

    def standing(self, account: str) -> Standing:
        held = [entry.spend.amount for entry in self.holds.values() if account in entry.accounts]
        reserved = Amount(sum(each.usd for each in held), sum(each.tokens for each in held))
        return Standing(self.totals.get(account, Amount()), reserved)

    def add(self, entry: Entry) -> None:
        self.spend[entry[:3]] = self.spend.get(entry[:3], Spend()).plus(entry.spend)
        more = entry.spend.amount
        for account in entry.accounts:
            total = self.totals.get(account, Amount())
            self.totals[account] = Amount(total.usd + more.usd, total.tokens + more.tokens)
            if account.startswith(_SESSION):
                # A run's account is its session's with one more part.
                name = account.removesuffix(UNCONFIRMED)
                above = name.rpartition("/")[0]
                self._of_session[above if above in entry.accounts else name].add(account)

    def drop_session(self, base_dir: Path, session_id: str) -> None:
        """So that the books grow no further than the store does."""
        with self.lock:
            for account in self._of_session.pop(f"{_SESSION}{base_dir}/{session_id}", ()):
                self.totals.pop(account, None)


class MemoryLedger(Ledger):
    """Every cap holds, but counts only what was spent on one store, in this process."""

    def __init__(self, store: Store) -> None:
        with _opening:
            if store not in _books:
                _books[store] = _Books()
                store.on_delete(_books[store].drop_session)
        self._books = _books[store]

    @property
    def identity(self) -> object:
        return self._books

    async def reserve(self, id: str, entry: Entry, caps: Sequence[Cap]) -> bool:
        books, more = self._books, entry.spend.amount
        for cap in caps:
            if not cap.account.startswith(_SESSION) and cap.key not in books.warned:
                books.warned.add(cap.key)
                log.warning(
                    "With sessions in memory, %s counts only their spend, and from zero after a restart. "
                    "To share it and keep it, set postgres under [fleet].",
                    cap.key,
                )
        with books.lock:
            if any(
                books.standing(cap.account).used(cap.unit) + more.of(cap.unit) > cap.value for cap in caps
            ):
                return False
            books.holds[id] = entry
            return True

    async def record(self, entries: Sequence[Entry], release: Collection[str] = ()) -> dict[str, Amount]:
        books = self._books
        with books.lock:
            for id in release:
                books.holds.pop(id, None)
            for entry in entries:
                books.add(entry)
            return {account: books.totals[account] for entry in entries for account in entry.accounts}

    async def standing(self, accounts: Collection[str]) -> dict[str, Standing]:
        with self._books.lock:
            return {account: self._books.standing(account) for account in accounts}

    async def forget(self, accounts: Collection[str], keep: Collection[str] = ()) -> int:
        totals, below = self._books.totals, tuple(f"{account}/" for account in accounts)
        with self._books.lock:
            gone = [
                each
                for each in totals
                if (each.removesuffix(UNCONFIRMED) in accounts or each.startswith(below)) and each not in keep
            ]
            for account in gone:
                del totals[account]
        return len(gone)

    async def admit(self, model: str, per_minute: int) -> float:
        with self._books.lock:
            calls, now = self._books.calls[model], time.monotonic()
            while calls and calls[0] <= now - 60:
                calls.popleft()
            if len(calls) >= per_minute:
                return calls[-per_minute] + 60 - now
            calls.append(now)
            return 0

    async def report(self, since: date) -> list[Entry]:
        with self._books.lock:
            return [
                Entry(*key, (), spend) for key, spend in sorted(self._books.spend.items()) if key[0] >= since
            ]


_books: WeakKeyDictionary[Store, _Books] = WeakKeyDictionary()
_opening = threading.Lock()
