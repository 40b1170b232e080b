"""Looking a model up. The library takes long to import, so each answer is kept on disk."""

import hashlib
import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .rates import Listing, Rates, Tiers

_FORMAT = 4
_version = lru_cache(version)  # it reads through all the installed packages


def look_up(backend: str, base_url: str | None, model: str, *, saves: bool = True) -> Listing:
    """This blocks."""
    key = hashlib.sha256(repr((_FORMAT, backend, base_url, model)).encode()).hexdigest()[:32]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "minimal_agent" / "prices" / _version("genai-prices") / f"{key}.json"
    with suppress(OSError, ValueError):
        return Listing.model_validate_json(path.read_bytes())
    listing = from_library(backend, base_url, model)
    if not saves:
        return listing
    # A file that was cut short does not parse, and is written again.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(listing.model_dump_json())
    return listing


@lru_cache
def from_library(backend: str, base_url: str | None, model: str) -> Listing:
    """The address says who bills. One that the table lacks is taken for a gateway to the backend's vendor."""
    from genai_prices.data import providers

    from minimal_agent_plugins.models.api import dialect_of

    at_address = (each for each in providers if re.match(each.api_pattern, base_url or ""))
    named = (each for each in providers if each.id == (dialect_of(backend).price_list or backend))
    by_address = next(at_address, None)
    provider = by_address or next(named, None)
    found = provider.find_model(model, all_providers=providers) if provider else None
    vendor = provider.id if provider else None
    if found is None:
        return Listing(vendor=vendor if by_address else None)
    if isinstance(found.prices, list):
        rates = [_rates(each.prices, each.constraint, found.id) for each in found.prices]
    else:
        rates = [_rates(found.prices, None, found.id)]
    known = [each for each in rates if each]
    return Listing(
        context_window=found.context_window, rates=known if len(known) == len(rates) else [], vendor=vendor
    )


def _rates(prices: Any, constraint: Any, model: str) -> Rates | None:
    input, output = _tiers(prices.input_mtok), _tiers(prices.output_mtok)
    if not vars(prices) and model.endswith(":free"):
        input = output = [(0, 0.0)]
    if "embed" in model:
        output = output or [(0, 0.0)]
    if not (input and output):
        return None
    daily = hasattr(constraint, "start_time")
    return Rates(
        input=input,
        output=output,
        input_audio=_tiers(prices.input_audio_mtok),
        cache_read=_tiers(prices.cache_read_mtok),
        cache_write=_tiers(prices.cache_write_mtok),
        cache_write_1h=_tiers(prices.cache_write_1h_mtok),
        reasoning=_tiers(prices.output_reasoning_mtok),
        usd_per_call=float(prices.requests_kcount or 0) / 1000,
        usd_per_web_search=float(prices.web_searches_kcount or 0) / 1000,
        since=getattr(constraint, "start_date", None),
        hours=(_utc(constraint.start_time), _utc(constraint.end_time)) if daily else None,
    )


def _tiers(price: Any) -> Tiers | None:
    if hasattr(price, "tiers"):
        return [(0, float(price.base)), *((tier.start, float(tier.price)) for tier in price.tiers)]
    return None if price is None else [(0, float(price))]


def _utc(moment: time) -> time:
    return datetime.combine(date.today(), moment, moment.tzinfo or UTC).astimezone(UTC).time()
