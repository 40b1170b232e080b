"""One attempt at a model call: reserving it with the gates, and working out what it came to."""

import asyncio
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._plugins.injection import resolved
from .._values.accumulate import StreamAccumulator
from .._values.loops import finish
from .._values.provider import ModelRequest
from .._values.replies import Usage
from ..errors import ConfigError, describe_error
from .facts import ModelFacts
from .gates import BudgetGate, CallOutcome, LimitReached, PlannedCall
from .host import Payer
from .payers import gates_of
from .provider_tools import fees, without_searches

if TYPE_CHECKING:
    from .llm import LLM

BYTES_PER_TOKEN = 4
NEGLIGIBLE_CHARACTERS = 100


class Bill:
    def __init__(self, llm: "LLM", facts: ModelFacts, request: ModelRequest, input_bytes: int) -> None:
        self.max_output_tokens: int | None = request.options.get("max_tokens")
        """As the gates left it."""
        self.counted: Usage | None = None
        """What the provider has counted so far, of a reply that is not over."""
        self.usage: Usage | None = None
        self.reservations: list[tuple[Any, Any, PlannedCall]] = []
        """Of the gates that will want them back: each with its gate, and the call as that gate saw it."""
        self._llm, self._facts, self._request, self._input_bytes = llm, facts, request, input_bytes

    async def reserve(self, payers: Sequence[Payer], purpose: str) -> None:
        attempt = object()
        # A payer with no owner, such as the agent whose model a tool borrows, works for the others' owner.
        owner = next((each.owner for each in payers if each.owner), None)
        for payer, gates in gates_of(payers):
            call = PlannedCall(
                llm=self._llm,
                facts=self._facts,
                request=self._request,
                input_bytes=self._input_bytes,
                max_output_tokens=self.max_output_tokens,
                purpose=purpose if payer.is_run else "direct",
                agent=payer.agent,
                session_id=payer.session_id,
                agent_id=payer.agent_id,
                run_id=payer.run_id,
                owner=payer.owner or owner,
                attempt=attempt,
                can_ask=payer.can_ask,
            )
            for gate in gates:
                reservation = await _reserve(gate, call)
                if _has_own(gate, "settle") or _has_own(gate, "estimate"):
                    self.reservations.append((gate, reservation, call))
            self.max_output_tokens = call.max_output_tokens

    def count(self, reply: StreamAccumulator, complete: bool) -> Usage:
        """The one figure that the session, the front ends and the ledger get."""
        if reply.usage and (complete or reply.finish_reason) and _counts_the_output(reply.usage, reply):
            self.usage = self._priced(reply.usage)
            if self._request.provider_tools and reply.usage.cost_usd is None:
                self.usage = self._with_fees(self.usage)
            return self.usage
        self.counted = reply.usage or self.counted
        usage = self._priced(self._guess(reply))
        for gate, reservation, call in self.reservations:
            if hasattr(gate, "estimate"):
                outcome = CallOutcome(call=call, usage=usage, complete=complete, counted=self.counted)
                try:
                    usage = gate.estimate(reservation, outcome) or usage
                except Exception as error:
                    _warn(gate, "estimate", error)
        usage = self._with_fees(usage.model_copy(update={"estimated": True}))
        unconfirmed = {"unconfirmed_tokens": usage.total_tokens, "unconfirmed_usd": usage.cost_usd}
        self.usage = usage.model_copy(update=unconfirmed)
        return self.usage

    async def settle(self, complete: bool) -> None:
        """Every gate is told, to the end. A cancellation is raised after the last."""
        cancelled = None
        for gate, reservation, call in reversed(self.reservations):
            if not _has_own(gate, "settle"):
                continue
            outcome = CallOutcome(call=call, usage=self.usage, complete=complete, counted=self.counted)
            try:
                # A task costs three turns of the event loop, so only a gate that waits gets one.
                waiting = gate.settle(reservation, outcome)
                if hasattr(waiting, "__await__"):
                    await finish(asyncio.ensure_future(waiting))
            except asyncio.CancelledError as error:
                cancelled = error
            except Exception as error:
                _warn(gate, "settle", error)
        if cancelled:
            raise cancelled

    def _priced(self, usage: Usage) -> Usage:
        """A cost that the provider reports wins."""
        if usage.cost_usd is not None:
            return usage
        cost = self._facts.cost(without_searches(usage) if self._request.provider_tools else usage)
        return usage if cost is None else usage.model_copy(update={"cost_usd": cost})

    def _with_fees(self, usage: Usage) -> Usage:
        if usage.cost_usd is None:
            return usage
        fee = fees(self._request.provider_tools, usage)
        return usage.model_copy(update={"cost_usd": None if fee is None else usage.cost_usd + fee})

    def _guess(self, reply: StreamAccumulator) -> Usage:
        known = self.counted or Usage()
        sent = known.prompt_tokens or _tokens(self._input_bytes)
        got = max(known.completion_tokens, _tokens(reply.size))
        counts = {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got}
        return known.model_copy(update={**counts, "cost_usd": None, "passes": ()})


async def _reserve(gate: Any, call: PlannedCall) -> Any:
    try:
        reservation = await resolved(gate.reserve(call))
    except (LimitReached, ConfigError):
        raise
    except Exception as error:
        name = type(gate).__name__
        raise LimitReached(
            f"The gate {name} failed, so the call is refused: {describe_error(error)}"
        ) from error
    if isinstance(reservation, LimitReached):  # returned, as a step's `before_call` does
        raise reservation
    return reservation


def _has_own(gate: Any, method: str) -> bool:
    found = getattr(gate, method, None)
    return found is not None and getattr(found, "__func__", None) is not getattr(BudgetGate, method)


def _warn(gate: Any, action: str, error: Exception) -> None:
    """The reply is paid for, so it is kept."""
    logging.getLogger("minimal_agent").warning(
        "The gate %s failed to %s: %s", type(gate).__name__, action, error
    )


def _counts_the_output(usage: Usage, reply: StreamAccumulator) -> bool:
    """Some servers count the input alone."""
    counts_output = usage.completion_tokens or usage.total_tokens > usage.prompt_tokens
    return bool(counts_output or usage.cost_usd is not None or reply.size < NEGLIGIBLE_CHARACTERS)


def _tokens(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)
