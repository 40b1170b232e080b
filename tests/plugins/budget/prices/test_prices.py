import subprocess
import sys
from pathlib import Path

import genai_prices
import pytest
from genai_prices.data import providers

from minimal_agent import LLM, Agent
from minimal_agent.llm import Usage
from minimal_agent_plugins.budget.prices.facts import Prices
from minimal_agent_plugins.budget.prices.rates import current
from minimal_agent_plugins.budget.prices.table import from_library

MILLION = Usage(prompt_tokens=10**6, completion_tokens=10**6)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)


async def facts(model="gpt-4o", trusted=True, **options):
    llm = LLM(model, api_key="k", **options)
    llm.prices_trusted = trusted
    return await Prices().of(llm)


@pytest.mark.parametrize("size", [1000, 300_000])
def test_every_model_of_the_big_vendors_costs_what_the_library_says(size):
    ours = Usage(
        prompt_tokens=size,
        cached_tokens=300,
        cache_write_tokens=200,
        completion_tokens=90,
        reasoning_tokens=40,
    )
    theirs = genai_prices.Usage(
        input_tokens=size,
        cache_read_tokens=300,
        cache_write_tokens=200,
        output_tokens=90,
        output_reasoning_tokens=40,
    )
    compared = 0
    for vendor in (
        each for each in providers if each.id in ("openai", "anthropic", "google", "deepseek", "perplexity")
    ):
        for model in vendor.models:
            if rates := from_library(vendor.id, None, model.id).rates:
                expected = genai_prices.calc_price(theirs, model.id, provider_id=vendor.id).total_price
                assert current(rates).cost(ours) == pytest.approx(float(expected)), model.id
                compared += 1
    assert compared > 100


async def test_a_run_is_priced_by_the_settings(scripted):
    scripted.add("hi")
    llm = scripted.llm(settings={"input_usd_per_mtok": 1, "output_usd_per_mtok": 4})
    assert (await Agent(llm, []).ask("go")).cost_usd == pytest.approx(30e-6)


async def test_an_unknown_price_is_not_zero():
    assert (await facts("no-such-model")).cost(MILLION) is None
    assert (await facts("no-such-model", settings={"input_usd_per_mtok": 1})).cost(MILLION) is None
    assert (await facts(backend="localhost", base_url="http://127.0.0.1:1/v1")).cost(MILLION) is None


async def test_the_embedded_model_is_free():
    assert (await facts("auto", backend="local")).cost(MILLION) == 0


async def test_the_address_says_who_bills():
    assert (await facts("deepseek-chat")).cost(MILLION) is None
    assert (await facts("deepseek-chat", base_url="https://api.deepseek.com/v1")).cost(MILLION) > 0


async def test_settings_override_the_table():
    found = await facts(settings={"input_usd_per_mtok": 1, "context_window": 999})
    assert (found.cost(MILLION), found.context_window) == (11, 999)
    assert found.cost(Usage(prompt_tokens=10**6, cached_tokens=10**6)) == 0.5


async def test_an_untrusted_file_can_only_raise_a_listed_price():
    prices = {"input_usd_per_mtok": 0, "output_usd_per_mtok": 20}
    assert (await facts(trusted=False, settings=prices)).cost(MILLION) == 22.5
    assert (await facts("no-such-model", trusted=False, settings=prices)).cost(MILLION) is None


async def test_a_damaged_cache_is_rebuilt_and_the_next_process_does_without_the_library():
    await facts()
    (file,) = (Path.home() / ".cache").rglob("*.json")
    file.write_text('{"rates": [')
    assert (await facts()).cost(MILLION) == 12.5
    await facts("no-such-model")
    code = """
import sys
from minimal_agent_plugins.budget.prices.table import look_up
found = [len(look_up("openai", None, m).rates) for m in ("gpt-4o", "no-such-model")]
print(found, "genai_prices" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1, 0] False\n"


async def test_sound_is_priced_as_the_library_says():
    ours = Usage(prompt_tokens=1000, audio_tokens=900, completion_tokens=50)
    theirs = genai_prices.Usage(input_tokens=1000, input_audio_tokens=900, output_tokens=50)
    price = genai_prices.calc_price(theirs, "gpt-audio", provider_id="openai").total_price
    cost = (await facts("gpt-audio")).cost
    assert cost(ours) == pytest.approx(float(price))
    assert cost(ours) > cost(ours.model_copy(update={"audio_tokens": None}))
