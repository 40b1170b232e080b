"""The user's settings, over what the backend knows, over the table."""

import asyncio
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from minimal_agent import LLM
from minimal_agent.llm import Backend, Facts, ModelFacts, Usage
from minimal_agent_plugins.models.api import CLOUDS, NO_VENDOR, STOP_WHEN_CLOSED, dialect_at

from .rates import Listing, Rates, current


class Prices(Facts):
    """What a model costs and can take, from the price table and the settings."""

    saves = True

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[LLM, tuple[object, ModelFacts]] = WeakKeyDictionary()

    async def of(self, llm: LLM) -> ModelFacts:
        # Preparing a model may settle its name and its window.
        state = llm.model, llm.connection.context_window, llm.settings, llm.prices_trusted
        known = self._known.get(llm)
        if known is None or known[0] != state:
            look_up = _table_of(llm, self.saves)
            listing = (
                await asyncio.to_thread(look_up, _listed_name(llm)) if look_up else Listing.model_construct()
            )
            listing = _in_its_region(llm, listing)
            known = self._known[llm] = state, _facts(llm, listing, look_up)
        return known[1]


class UnsavedPrices(Prices):
    """It adds nothing to the cache on disk."""

    saves = False


def _listed_name(llm: LLM) -> str:
    name = llm.endpoint.base_model or llm.model
    return name.rpartition("/")[2] if name.startswith("arn:") else name


def _in_its_region(llm: LLM, listing: Listing) -> Listing:
    """The table has a cloud's global prices."""
    markup = dialect_at(llm.endpoint).regional_markup
    if markup == 1 or llm.endpoint.region in (None, "global"):
        return listing
    rates = [
        each.overridden(each.input[0][1] * markup, each.output[0][1] * markup, only_raise=True)
        for each in listing.rates
    ]
    return listing.model_copy(update={"rates": rates})


def _signs_in(llm: LLM) -> bool:
    given = llm.endpoint
    has_credential = given.api_key or given.key_function or given.client or given.auth
    return bool(has_credential) or llm.backend in CLOUDS


def _table_of(llm: LLM, saves: bool) -> Callable[[str], Listing] | None:
    """What looks up a model at the same endpoint, if a vendor is behind it."""
    url = llm.endpoint.base_url
    if llm.backend in NO_VENDOR and not (url or "").lower().startswith("https:"):
        return None
    from .table import look_up

    return partial(look_up, llm.connection.vendor or str(llm.backend), url, saves=saves)


def _facts(llm: LLM, listing: Listing, look_up: Callable[[str], Listing] | None) -> ModelFacts:
    settings = llm.settings
    input, output = settings.input_usd_per_mtok, settings.output_usd_per_mtok
    window = settings.context_window or llm.connection.context_window or listing.context_window
    own = (input, output) if llm.prices_trusted else llm.own_prices
    rates = [each.overridden(*own, only_raise=False) for each in listing.rates] or _flat(*own)
    trusted = llm.request_trusted
    if llm.backend == Backend.LOCAL:
        rates, trusted = _flat(0, 0), True
    elif rates:
        rates = [each.overridden(input, output, only_raise=True) for each in rates]
    elif not _signs_in(llm):
        rates, trusted = _flat(input, output), False
    stops = llm.backend == Backend.LOCAL or listing.vendor in STOP_WHEN_CLOSED
    if not rates:
        return ModelFacts(
            context_window=window, max_output_tokens=settings.max_output_tokens, stops_when_closed=stops
        )
    return ModelFacts(
        context_window=window,
        max_output_tokens=settings.max_output_tokens,
        input_usd_per_mtok=current(rates).input[0][1],
        output_usd_per_mtok=current(rates).output[0][1],
        cost=partial(_cost, llm.model, rates, look_up),
        price_trusted=trusted,
        stops_when_closed=stops,
    )


def _cost(model: str, rates: list[Rates], look_up: Callable[[str], Listing] | None, usage: Usage) -> float:
    """Each pass has its own price: its size picks the tier, and an advisor is another model."""
    if not usage.passes:
        return current(rates).cost(usage)
    total = 0.0
    for other, share in usage.passes:
        # It blocks, but only for a small file once that model has been seen.
        listed = look_up(other).rates if look_up and other and other != model else []
        total += current(listed or rates).cost(share)
    return total


def _flat(input: float | None, output: float | None) -> list[Rates]:
    if input is None or output is None:
        return []
    return [Rates.model_construct(input=[(0, input)], output=[(0, output)])]
