"""The model that a user with only an OpenAI key gets."""

import pytest

from minimal_agent import LLM, Agent
from minimal_agent.llm import Usage
from minimal_agent.testing import call
from minimal_agent_plugins.budget.prices.facts import Prices
from tests.support import add

RETIRED = {"gpt-4o-mini", "gpt-4o"}


@pytest.mark.parametrize("key", ["OPENAI_API_KEY", "OPENROUTER_API_KEY"])
async def test_it_is_current_and_priced(monkeypatch, key):
    from openai.types import ChatModel

    monkeypatch.setenv(key, "k")
    llm = LLM.from_config()
    assert llm.model.removeprefix("openai/") in set(ChatModel.__args__) - RETIRED
    facts = await Prices().of(llm)
    assert facts.cost(Usage(prompt_tokens=1000, completion_tokens=1000)) > 0 and facts.context_window


async def test_it_takes_tools_through_the_api_that_each_address_gets(monkeypatch, model):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert type(LLM.from_config().connection).__name__ == "ResponsesConnection"
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    model.add(call("add", a=1, b=2), "Three.")
    assert (await Agent(LLM.from_config(), [add]).ask("Add.")).text == "Three."
    # Chat completions refuses this model's tools while it reasons, which it does unless told not to.
    assert [request.get("reasoning_effort") for request in model.requests] == ["none", "none"]
