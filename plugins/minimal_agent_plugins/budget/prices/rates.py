"""One model's price list, as plain values that price a call without the library."""

from datetime import UTC, date, datetime, time

from pydantic import BaseModel, ConfigDict

from minimal_agent.llm import Usage

Tiers = list[tuple[int, float]]
"""USD for a million tokens, each with the prompt size above which it applies to the whole call."""


class Rates(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    input: Tiers
    output: Tiers
    input_audio: Tiers | None = None
    cache_read: Tiers | None = None
    cache_write: Tiers | None = None
    cache_write_1h: Tiers | None = None
    reasoning: Tiers | None = None
    usd_per_call: float = 0
    usd_per_web_search: float = 0
    since: date | None = None
    hours: tuple[time, time] | None = None
    """From and until, in UTC."""

    def applies(self, now: datetime) -> bool:
        if self.hours:
            start, end = self.hours
            return start <= now.time() < end if start <= end else not end <= now.time() < start
        return self.since is None or now.date() >= self.since

    def cost(self, usage: Usage) -> float:
        size = usage.prompt_tokens
        read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        for_an_hour, thought = usage.cache_write_1h_tokens or 0, usage.reasoning_tokens or 0
        # Some servers leave reasoning out of the completion, and count it only in the total.
        output = max(usage.completion_tokens, usage.total_tokens - size)
        uncached = size - read - written
        audio = min(usage.audio_tokens or 0, max(uncached, 0))
        parts = (
            (uncached - audio, self.input),
            (audio, self.input_audio or self.input),
            (read, self.cache_read or self.input),
            (written - for_an_hour, self.cache_write or self.input),
            # Where no price is listed, Anthropic's rule: twice the input's.
            (for_an_hour, self.cache_write_1h) if self.cache_write_1h else (2 * for_an_hour, self.input),
            (output - thought, self.output),
            (thought, self.reasoning or self.output),
        )
        fees = self.usd_per_call + self.usd_per_web_search * (usage.web_searches or 0)
        return fees + sum(count * _at(tiers, size) for count, tiers in parts if count > 0) / 1e6

    def overridden(self, input: float | None, output: float | None, *, only_raise: bool) -> "Rates":
        changes: dict[str, Tiers | None] = {}
        for price, names in (
            (input, ("input", "input_audio", "cache_read", "cache_write", "cache_write_1h")),
            (output, ("output", "reasoning")),
        ):
            listed = getattr(self, names[0])[0][1]
            if price is None or (only_raise and price <= listed):
                continue
            for name in names:
                # Tiers and cache prices keep their proportion to the base price.
                tiers = getattr(self, name) if listed else None
                changes[name] = tiers and [(start, each * price / listed) for start, each in tiers]
            changes[names[0]] = [(0, price), *(changes[names[0]] or ())[1:]]
        return self.model_copy(update=changes)


class Listing(BaseModel):
    model_config = ConfigDict(defer_build=True)

    context_window: int | None = None
    rates: list[Rates] = []
    """Empty if the price is unknown."""
    vendor: str | None = None


def current(rates: list[Rates]) -> Rates:
    """The last that applies now, or else the first."""
    if len(rates) == 1:
        return rates[0]
    now = datetime.now(UTC)
    return next((each for each in reversed(rates) if each.applies(now)), rates[0])


def _at(tiers: Tiers, prompt_tokens: int) -> float:
    for start, price in reversed(tiers):
        if prompt_tokens > start:
            return price
    return tiers[0][1]
