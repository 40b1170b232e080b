"""The record of spend that all of a user's processes share."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import date
from typing import ClassVar, Literal, NamedTuple

from minimal_agent import MinimalAgentError

Unit = Literal["usd", "tokens"]
UNITS: tuple[Unit, ...] = ("usd", "tokens")
UNCONFIRMED = " (unconfirmed)"
"""Spend that no provider has counted has this after its model's name. It counts towards its accounts, and
also towards accounts with this after their names, so that its share of each can be told."""


class LedgerError(MinimalAgentError):
    """The ledger cannot be read or written."""


class Amount(NamedTuple):
    """Money and tokens."""

    usd: float = 0
    tokens: int = 0

    def of(self, unit: Unit) -> float:
        """The one that is measured in this unit."""
        return self.usd if unit == "usd" else self.tokens


class Spend(NamedTuple):
    """What some calls came to."""

    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    usd: float = 0
    unpriced_calls: int = 0
    """Calls that `usd` leaves out, because their price is unknown."""

    @property
    def amount(self) -> Amount:
        return Amount(self.usd, self.prompt_tokens + self.completion_tokens)

    def plus(self, other: "Spend") -> "Spend":
        """The sum of both."""
        return Spend._make(map(operator.add, self, other))


class Entry(NamedTuple):
    """A line of the ledger."""

    day: date
    agent: str
    model: str
    accounts: tuple[str, ...]
    """It counts in full towards each."""
    spend: Spend

    def unconfirmed(self, shares_of: Iterable[str]) -> "Entry":
        """The same spend, marked as an estimate, with its share of these accounts kept."""
        shares = dict.fromkeys(account + UNCONFIRMED for account in shares_of)
        return self._replace(model=self.model + UNCONFIRMED, accounts=(*self.accounts, *shares))


class Standing(NamedTuple):
    """What an account has spent and reserved."""

    spent: Amount = Amount()
    """With the reservations of processes that died."""
    reserved: Amount = Amount()

    def used(self, unit: Unit) -> float:
        """Spent and reserved together."""
        return self.spent.of(unit) + self.reserved.of(unit)


class Cap(NamedTuple):
    """A limit on one account. `key` is the setting that gives it."""

    key: str
    account: str
    unit: Unit
    value: float

    def __str__(self) -> str:
        return f"{self.key} = {self.value:.12g}"

    @property
    def for_anyone(self) -> "Cap":
        """Equal for each owner's, so that the log gets one warning and not one for each owner."""
        return self._replace(account="") if self.key.startswith("budget.owner_") else self

    def show(self, amount: float) -> str:
        """An amount in this cap's unit, for a person to read."""
        return f"${amount:,.6f}".rstrip("0").rstrip(".") if self.unit == "usd" else f"{amount:,.0f} tokens"

    def note(self, unconfirmed: float) -> str:
        """What to put after an amount, of which so much is an estimate."""
        return f" ({self.show(unconfirmed)} unconfirmed)" if unconfirmed else ""


class Hold(NamedTuple):
    """A reservation for one call, with the caps that it must fit under."""

    id: str
    entry: Entry
    caps: Sequence[Cap]


class Ledger(ABC):
    """Each method is atomic across processes, and raises `LedgerError` if the ledger is out of order."""

    lifetime: ClassVar[str] = "process"

    @property
    def identity(self) -> object:
        """Equal for two objects that write the same accounts."""
        return type(self)

    @abstractmethod
    async def reserve(self, id: str, entry: Entry, caps: Sequence[Cap]) -> bool:
        """Hold the entry, durably, unless that would take an account past its cap."""

    @abstractmethod
    async def record(self, entries: Sequence[Entry], release: Collection[str] = ()) -> dict[str, Amount]:
        """Add spend, and drop the reservations that it replaces. Returns its accounts' new totals."""

    async def record_and_reserve(
        self, entries: Sequence[Entry], release: Collection[str], holds: Sequence[Hold]
    ) -> tuple[dict[str, Amount], set[str]]:
        """The totals, and the ids that were granted. Override it to do all in one write.

        If it raises, nothing was recorded.
        """
        totals = await self.record(entries, release) if entries or release else {}
        granted = set()
        with suppress(LedgerError):
            for hold in holds:
                if await self.reserve(*hold):
                    granted.add(hold.id)
        return totals, granted

    @abstractmethod
    async def standing(self, accounts: Collection[str]) -> dict[str, Standing]:
        """What these accounts have spent and reserved."""

    async def forget(self, accounts: Collection[str], keep: Collection[str] = ()) -> int:
        """Delete these accounts, with their unconfirmed shares and all named `ACCOUNT/...`. Returns how many.

        Those named in `keep` stay. What was spent stays in every other account, and in the report.
        """
        raise LedgerError(f"{type(self).__name__} cannot delete accounts. Give it a `forget` method.")

    @abstractmethod
    async def admit(self, model: str, per_minute: int) -> float:
        """Count a call and return 0, or return the seconds until there is room for one."""

    @abstractmethod
    async def report(self, since: date) -> list[Entry]:
        """One entry for each day, agent and model, in that order, with dead processes' reservations."""
