import pytest

from minimal_agent import Agent, Message
from minimal_agent.llm import AuthenticationError, ReasoningConfig
from minimal_agent.testing import Raw

HELLO = [Message(role="user", content="hi")]
DOWN = Raw(b'{"error": {"message": "down"}}', status=503)
EXTRA = {"provider": {"order": ["mine"]}}


async def test_extra_stays_with_the_vendor_that_it_was_written_for(model):
    model.add(DOWN, DOWN, "ok")
    reasoning = ReasoningConfig(request_params={"own": 1}, effort_param="think")
    other = model.llm("other", backend="openrouter", api_key="k", max_retries=0, reasoning_config=reasoning)
    llm = model.llm(max_retries=0, fallbacks=[other, model.llm("near")])
    await llm.generate(HELLO, extra=EXTRA, effort="high")
    assert [each.get("provider") for each in model.requests] == [EXTRA["provider"], None, EXTRA["provider"]]
    assert (model.requests[1]["own"], model.requests[1]["think"]) == (1, "high")
    assert "own" not in model.requests[2]


async def test_a_resting_model_gets_its_extra_when_its_turn_comes(model):
    model.add(DOWN, "ok", DOWN, "ok")
    llm = model.llm(
        max_retries=0, fallbacks=[model.llm("other", backend="openrouter", api_key="k", max_retries=0)]
    )
    for _ in range(2):
        await llm.generate(HELLO, extra=EXTRA)
    assert ["provider" in each for each in model.requests] == [True, False, False, True]


@pytest.mark.parametrize("status", [401, 403])
async def test_a_refused_key_passes_to_another_backend_with_a_warning(model, caplog, status):
    model.add(Raw(b'{"error": {"message": "Not you"}}', status=status), "Done.")
    fallbacks = [model.llm("near"), model.llm("far", backend="openrouter", api_key="k")]
    result = await Agent(model.llm("main", fallbacks=fallbacks)).ask("Go.")
    assert result.model == "far"
    assert [each["model"] for each in model.requests] == ["main", "far"]
    (warning,) = caplog.messages
    assert "far on openrouter" in warning and f"HTTP {status}" in warning


async def test_a_refused_key_is_raised_when_every_fallback_is_at_the_same_server(model):
    model.add(Raw(b"{}", status=401))
    with pytest.raises(AuthenticationError):
        await model.llm(fallbacks=[model.llm("near")]).generate(HELLO)
    assert len(model.requests) == 1
