"""A cloud's model ids are priced, and get their model's window and thinking."""

import pytest

from minimal_agent_plugins.budget.prices.facts import UnsavedPrices
from tests.plugins.models.anthropic import test_clouds
from tests.plugins.models.anthropic.test_clouds import BEDROCK, OWN_ARN, PROFILE_ARN, VERTEX, connect
from tests.plugins.models.responses.support import HELLO

cloud = test_clouds.cloud


@pytest.mark.parametrize(
    ("backend", "model", "settings", "price", "window", "thinking"),
    [
        ("bedrock", BEDROCK, {}, 3.3, 200_000, "enabled"),
        ("bedrock", "global.anthropic.claude-sonnet-4-6", {}, 3, 1_000_000, "adaptive"),
        (
            "bedrock",
            PROFILE_ARN.replace(BEDROCK, "us.anthropic.claude-opus-5"),
            {},
            5.5,
            1_000_000,
            "adaptive",
        ),
        ("bedrock", OWN_ARN, {"base_model": "eu.anthropic.claude-sonnet-4-6"}, 3.3, 1_000_000, "adaptive"),
        ("vertex", VERTEX, {}, 3, 200_000, "enabled"),
        ("vertex", "claude-sonnet-4-6", {"region": "us-east5"}, 3.3, 1_000_000, "adaptive"),
    ],
)
async def test_a_clouds_model_id_is_known(cloud, backend, model, settings, price, window, thinking):
    llm = connect(cloud, backend, model, settings=settings)
    facts = await UnsavedPrices().of(llm)
    assert (facts.input_usd_per_mtok, facts.context_window) == (pytest.approx(price), window)
    assert facts.price_trusted
    await llm.generate(HELLO, effort="high")
    assert (cloud.seen[0].json["thinking"]["type"], cloud.seen[0].json["max_tokens"]) == (thinking, 32_000)


@pytest.mark.parametrize("backend", test_clouds.MODELS)
async def test_a_reply_has_a_cost(cloud, backend):
    assert (await connect(cloud, backend).generate(HELLO)).usage.cost_usd > 0
