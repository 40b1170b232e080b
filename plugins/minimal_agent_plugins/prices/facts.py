"""The user's settings, over what the backend knows, over the table."""

import asyncio
from weakref import WeakKeyDictionary

from minimal_agent import LLM
from minimal_agent.llm import Backend, Facts, ModelFacts

from .rates import Listing, Rates, current

_NO_VENDOR = {Backend.LOCAL, Backend.LOCALHOST, "ollama", "vllm", "llamacpp", "scripted"}


class Prices(Facts):
    def __init__(self) -> None:
        self._known: WeakKeyDictionary[LLM, tuple[object, ModelFacts]] = WeakKeyDictionary()

    async def of(self, llm: LLM) -> ModelFacts:
        # Preparing a model may settle its name and its window.
        state = llm.model, llm.connection.context_window, llm.settings, llm.prices_trusted
        known = self._known.get(llm)
        if known is None or known[0] != state:
            known = self._known[llm] = state, _facts(llm, await _listing(llm))
        return known[1]


async def _listing(llm: LLM) -> Listing:
    url = llm.endpoint.base_url
    if llm.backend in _NO_VENDOR and not (url or "").lower().startswith("https:"):
        return Listing.model_construct()
    from .table import look_up

    return await asyncio.to_thread(look_up, str(llm.backend), url, llm.model)


def _facts(llm: LLM, listing: Listing) -> ModelFacts:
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
    elif not llm.endpoint.api_key:
        rates, trusted = _flat(input, output), False
    if not rates:
        return ModelFacts(context_window=window, max_output_tokens=settings.max_output_tokens)
    return ModelFacts(
        context_window=window,
        max_output_tokens=settings.max_output_tokens,
        input_usd_per_mtok=current(rates).input[0][1],
        output_usd_per_mtok=current(rates).output[0][1],
        cost=lambda usage: current(rates).cost(usage),
        price_trusted=trusted,
    )


def _flat(input: float | None, output: float | None) -> list[Rates]:
    if input is None or output is None:
        return []
    return [Rates.model_construct(input=[(0, input)], output=[(0, output)])]
