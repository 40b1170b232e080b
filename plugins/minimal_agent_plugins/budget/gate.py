"""Reserve the worst case, call, then settle for what it came to."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import date

from attrs import define, field

from minimal_agent.config import Current, Loader
from minimal_agent.llm import BudgetGate, CallOutcome, LimitReached, PlannedCall, Usage
from minimal_agent.plugins import finish
from minimal_agent_plugins.context.preferences.api import Preferences

from .caps import Caps
from .config import BudgetConfig, is_private
from .ledger import UNCONFIRMED, Cap, Entry, Hold, Ledger, LedgerError, Spend, Standing
from .on_limit import OnLimit
from .refusals import at_cap, for_operator, unpriced
from .spending import Spending
from .tally import SAVE_SECONDS, Tally, Watched, flush_all
from .worst_case import WorstCase

WAIT_SECONDS = 600
_BYTES_PER_ESTIMATED_TOKEN = 4
_TOKENS_PER_SECOND = 250
"""How fast a model is taken to generate what we do not see: hidden reasoning, and text still on its way."""


class Reservation:
    id: str | None = None
    """None while nothing is held."""
    worst: WorstCase
    caps: Sequence[Cap] = ()
    as_set: frozenset[Cap] = frozenset()
    """The same caps, without their extensions."""
    lowered_by: Cap | None = None
    taken_at = 0.0
    watched_in: Watched | None = None
    note: Hold | None = None

    def __init__(self, entry: Entry, call: PlannedCall, tally: Tally) -> None:
        self.entry, self._call, self._tally = entry, call, tally

    def take_note(self) -> None:
        if self.id is None:
            sent = self._call.input_bytes // _BYTES_PER_ESTIMATED_TOKEN
            cost = self._call.facts.cost(Usage(prompt_tokens=sent, total_tokens=sent))
            entry = self.entry._replace(spend=Spend(1, sent, usd=cost or 0, unpriced_calls=int(cost is None)))
            self.note = Hold(secrets.token_hex(12), entry.unconfirmed(entry.accounts), ())
            self._tally.note(self.note)


_NOTHING_YET = Spend()
_TABLE = Loader.of_table("budget", BudgetConfig)
_in_flight: dict[tuple[object, object], Reservation] = {}
"""By the attempt and the ledger. An agent that works for another has a second gate, which adds its
accounts and caps to the first gate's reservation, so that both bind and the call counts once."""


@define(eq=False)
class CapGate(BudgetGate):
    _caps: Caps
    _ledger: Ledger
    _tally: Tally
    _spending: Spending
    _on_limit: OnLimit
    _current: Current
    _preferences: Preferences | None = None

    _config: BudgetConfig | None = field(init=False, default=None)
    _limited: bool = field(init=False, default=False)
    _accounts: tuple[object, dict[str, str]] = field(init=False, default=(None, {}))
    _declined: tuple[tuple[str, Cap], ...] = field(init=False, default=())
    _one_question: asyncio.Lock = field(init=False, factory=asyncio.Lock)

    def _warn_ratio(self) -> float:
        """Unlike the caps, it follows a reload."""
        preferred = self._preferences.get().warn_ratio if self._preferences else None
        return preferred or self._current.get(_TABLE).warn_ratio

    async def reserve(self, call: PlannedCall) -> Reservation | None:
        if (config := self._caps.get()) is not self._config:
            self._config, self._limited, self._accounts = config, config.limits_calls, (None, {})
        today = date.today()
        accounts, key = self._accounts_of(call, today), self._key(call)
        outer = _in_flight.get(key)
        entry = Entry(today, call.agent, call.llm.model, tuple(accounts.values()), _NOTHING_YET)
        held = outer or Reservation(entry, call, self._tally)
        if outer:
            every = tuple(dict.fromkeys([*held.entry.accounts, *accounts.values()]))
            held.entry = held.entry._replace(agent=call.agent, accounts=every)
        if self._limited:
            try:
                await self._enforce(call, held, accounts)
            except BaseException as error:
                self._release(held)
                if isinstance(error, LedgerError):
                    text = f"A cap is set, so the call is refused. {error}"
                    raise for_operator(call, text, "budget") from error
                raise
        _in_flight[key] = held
        if outer:
            return None
        if held.id is None:
            held.watched_in = self._tally.slow_calls()
            held.watched_in[held] = held.take_note
        return held

    def estimate(self, reservation: Reservation | None, outcome: CallOutcome) -> Usage | None:
        """Under a cap, what the provider did not count is taken at the most that it can have billed."""
        if not (reservation and reservation.id and outcome.usage):
            return None
        call, most = outcome.call, reservation.entry.spend.completion_tokens
        received = outcome.usage.completion_tokens * _BYTES_PER_ESTIMATED_TOKEN
        if outcome.complete:
            output = received
        elif call.request.stream and call.facts.stops_when_closed:
            seconds = time.monotonic() - reservation.taken_at
            output = max(received, int(seconds * _TOKENS_PER_SECOND)) + _TOKENS_PER_SECOND
        else:
            output = most
        return reservation.worst.usage(min(output, most), outcome.counted)

    def settle(self, reservation: Reservation | None, outcome: CallOutcome) -> Awaitable[None] | None:  # type: ignore[override]
        """Not a coroutine, since it seldom has anything to wait for."""
        if reservation is None:
            return None
        call, usage, was_held = outcome.call, outcome.usage, reservation.id is not None
        del _in_flight[self._key(call)]
        if usage:
            entry = reservation.entry._replace(spend=_spend(usage))
            self._tally.add(entry.unconfirmed(entry.accounts) if usage.estimated else entry)
        if reservation.watched_in:
            del reservation.watched_in[reservation]
        if reservation.note:
            self._tally.drop_note(reservation.note)
        if was_held:
            self._release(reservation)
            self._warn(reservation, outcome)
        # No run's end follows a call that is not a turn, and no reservation stands for one with no cap.
        if call.purpose != "turn" or (not was_held and self._tally.is_idle):
            return self._tally.flush(SAVE_SECONDS)
        return None

    def _key(self, call: PlannedCall) -> tuple[object, object]:
        return call.attempt, self._ledger.identity

    def _accounts_of(self, call: PlannedCall, day: date) -> dict[str, str]:
        key = call.agent, call.run_id, day, call.owner
        if self._accounts[0] != key:
            accounts, config = self._spending.accounts(*key), self._caps.get()
            if call.purpose == "direct" and config.session_usd is None and config.session_tokens is None:
                del accounts["session"]  # or the ledger would grow by a row for each call
            self._accounts = key, accounts
        return self._accounts[1]

    async def _enforce(self, call: PlannedCall, held: Reservation, accounts: dict[str, str]) -> None:
        if per_minute := self._caps.get().calls_per_minute:
            # Two gates keep separate counts, or each call would count twice.
            own = self._spending.account if self._key(call) in _in_flight else ""
            model = f"{call.llm.backend}:{call.llm.model}{own}"
            while pause := await self._ledger.admit(model, per_minute):
                self._tally.warn_once(
                    model, f"Waiting for {call.llm.model}: budget.calls_per_minute = {per_minute}."
                )
                await asyncio.sleep(pause)
        if not (caps := self._caps.get().caps(accounts)):
            return
        for cap in caps:
            self._caps.pin(cap)
        held.worst = WorstCase(call)
        most = held.worst.most
        if most.unpriced_calls and (in_usd := [cap for cap in caps if cap.unit == "usd"]):
            raise unpriced(call, in_usd[0])
        if not call.facts.price_trusted and (keys := [key for key in self._caps.own if key.endswith("_usd")]):
            raise for_operator(
                call,
                f"What {call.llm.model} costs depends on the workspace's settings, so this session's "
                f"budget.{keys[0]} cannot be kept. Read them, then run: minimal-agent trust",
                f"budget.{keys[0]}",
            )
        # A free model passes any cap in USD. A cap that the caller has too is the caller's to extend.
        if caps := [cap for cap in caps if most.amount.of(cap.unit) and cap not in held.as_set]:
            self._release(held)
            call.max_output_tokens = await self._hold(call, held, caps)
            held.as_set |= set(caps)

    async def _hold(self, call: PlannedCall, held: Reservation, own: list[Cap]) -> int:
        """Returns the output limit."""
        worst, deadline, pause = held.worst, time.monotonic() + WAIT_SECONDS, 0.005
        caps = [*held.caps, *map(self._caps.extended, own)]
        if await self._take(held, worst.wanted, caps, self._tally.reserve):  # as it nearly always does
            return worst.wanted
        while True:
            caps = [*held.caps, *map(self._caps.extended, own)]
            await self._tally.flush()
            now = await self._ledger.standing(
                {cap.account + suffix for cap in caps for suffix in ("", UNCONFIRMED)}
            )
            # What each cap affords once the open calls are settled, at best, and what it affords now.
            later = [_affordable(worst, cap, Standing(now[cap.account].spent)) for cap in caps]
            at_once = [_affordable(worst, cap, now[cap.account]) for cap in caps]
            limit, patient = min(at_once), time.monotonic() < deadline
            if min(later) and limit < min(later) and patient:
                await flush_all()
                await asyncio.sleep(pause)  # rather than cut a reply short for money that comes back
                pause = min(pause * 2, 0.25)
            elif limit:
                if await self._take(held, limit, caps, self._reserve_alone):
                    held.lowered_by = caps[at_once.index(limit)] if limit < worst.wanted else held.lowered_by
                    return limit
            else:
                index = (later if 0 in later else at_once).index(0)
                cap = caps[index]
                refusal = at_cap(cap, now, worst, waited=0 not in later, origin=self._caps.explain(cap))
                if call.owner and not is_private(cap.key):
                    raise for_operator(call, str(refusal), cap.key)
                if index < len(held.caps) or not await self._extend(
                    call, own[index - len(held.caps)], cap, refusal
                ):
                    raise refusal

    async def _reserve_alone(self, hold: Hold) -> bool:
        """Unlike a shared write, this tells a full cap from a ledger that is out of order."""
        return await finish(asyncio.ensure_future(self._ledger.reserve(*hold)))

    async def _take(
        self, held: Reservation, limit: int, caps: list[Cap], reserve: Callable[[Hold], Awaitable[bool]]
    ) -> bool:
        held.id, held.entry = secrets.token_hex(12), held.entry._replace(spend=held.worst.at(limit))
        # Marked, since it is all that is left of the call if this process dies.
        entry = held.entry.unconfirmed(cap.account for cap in caps)
        if taken := await reserve(Hold(held.id, entry, caps)):
            held.caps, held.taken_at = caps, time.monotonic()
        return taken

    def _release(self, held: Reservation) -> None:
        if held.id:
            self._tally.release(held.id)
            held.id = None

    async def _extend(self, call: PlannedCall, cap: Cap, reached: Cap, refusal: LimitReached) -> bool:
        if call.owner or not call.can_ask:
            return False
        async with self._one_question:
            if self._caps.extended(cap) != reached:
                return True  # for another sub-agent, meanwhile
            if not cap.value or (call.run_id, cap) in self._declined:
                return False
            if await self._on_limit.extends(
                refusal, granted=self._caps.granted(cap), money=cap.unit == "usd", value=cap.value
            ):
                self._caps.extend(cap)
                return True
            self._declined += ((call.run_id, cap),)
            return False

    def _warn(self, held: Reservation, outcome: CallOutcome) -> None:
        cap, usage = held.lowered_by, outcome.usage
        if cap and usage and usage.completion_tokens >= held.entry.spend.completion_tokens:
            self._tally.warn_once((cap.for_anyone, "cut"), f"The reply was cut short to stay within {cap}.")
        for cap in held.caps:
            self._tally.watch(cap, self._warn_ratio())


def _affordable(worst: WorstCase, cap: Cap, standing: Standing) -> int:
    # The margin keeps rounding from passing here what the ledger would refuse.
    margin = cap.value * 1e-12 if cap.unit == "usd" else 0
    return worst.affordable(cap.unit, cap.value - standing.used(cap.unit) - margin)


def _spend(usage: Usage) -> Spend:
    output = max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens)
    return Spend(
        1,
        usage.prompt_tokens,
        usage.cached_tokens or 0,
        output,
        usage.cost_usd or 0,
        int(usage.cost_usd is None),
    )
