import json

import pytest

from minimal_agent import LLM, ConfigError, Message
from minimal_agent.config import Config
from minimal_agent.llm import BadRequestError, LLMTool, ModelRequest, ToolCall
from minimal_agent_plugins.budget.prices.facts import UnsavedPrices
from minimal_agent_plugins.models.anthropic.reader import MessagesReader
from minimal_agent_plugins.models.chat_completions.calls import CallTracker
from tests.live.vendors import VENDORS

HI = [Message(role="user", content="hi")]
TOOL = LLMTool(name="t", description="", parameters={"properties": {"$top": {}}, "required": ["$top"]})


def sent(name, messages=HI, settings=None, **fields):
    backend, model = name.split(":")
    url = "http://127.0.0.1:9" if backend == "azure" else None
    llm = LLM(model, backend=backend, api_key="k", base_url=url, settings=settings)
    return json.loads(b"".join(llm.connection.encoder().encode(ModelRequest(messages=messages, **fields))))


@pytest.mark.parametrize(
    ("name", "asked", "field", "taken"),
    [
        ("openai:gpt-6-astra", "none", "reasoning", {"effort": "low"}),
        ("azure:gpt-5.4", "max", "reasoning", {"effort": "xhigh"}),
        ("anthropic:claude-opus-4-6", "xhigh", "output_config", {"effort": "max"}),
        ("anthropic:claude-opus-5-5", "none", "output_config", {"effort": "low"}),
        ("mistral:mistral-small-latest", "minimal", "reasoning_effort", "high"),
        ("xai:grok-4.5", "max", "reasoning_effort", "high"),
        ("together:unknown", "max", "reasoning_effort", "max"),
    ],
)
def test_the_nearest_effort_is_sent(name, asked, field, taken):
    assert sent(name, extra={"reasoning_effort": asked})[field] == taken


@pytest.mark.parametrize(
    ("backend", "base_model", "field", "taken"),
    [
        ("azure", "gpt-5.4", "reasoning", {"effort": "xhigh"}),
        ("azure", "gpt-5.1", "reasoning_effort", "high"),
        ("anthropic", "claude-opus-4-6", "thinking", {"type": "adaptive", "display": "summarized"}),
    ],
)
def test_the_model_behind_a_deployment_decides_the_effort(backend, base_model, field, taken):
    body = sent(f"{backend}:ours", settings={"base_model": base_model}, extra={"reasoning_effort": "max"})
    assert (body["model"], body[field]) == ("ours", taken)


@pytest.mark.parametrize(
    ("backend", "variable", "url"),
    [
        ("groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1"),
        ("mistral", "MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
        ("xai", "XAI_API_KEY", "https://api.x.ai/v1"),
        ("together", "TOGETHER_API_KEY", "https://api.together.xyz/v1"),
        ("together", "TOGETHERAI_API_KEY", "https://api.together.xyz/v1"),
    ],
)
async def test_a_named_backend_has_its_key_address_and_price(backend, variable, url, tmp_path, monkeypatch):
    live_variable, model = VENDORS[backend]
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-vendor")
    (tmp_path / "minimal_agent.toml").write_text(f'[llm]\nbackend = "{backend}"\nmodel = "{model}"\n')
    with pytest.raises(ConfigError, match=live_variable):
        await LLM.from_config(Config.load(tmp_path)).connection.prepare()
    monkeypatch.setenv(variable, "its-own")
    llm = LLM.from_config(Config.load(tmp_path))
    assert (llm.connection.target.url, llm.connection.target.key) == (url, "its-own")
    facts = await UnsavedPrices().of(llm)
    assert facts.input_usd_per_mtok > 0 and facts.output_usd_per_mtok > 0 and facts.price_trusted


def test_a_backend_gets_only_the_fields_and_ids_that_it_takes():
    call = ToolCall(id="x" * 50, name="t", arguments={})
    history = [*HI, Message(role="assistant", tool_calls=[call])]
    body = sent("mistral:m", history, stream=True, options={"seed": 1, "user": "u"})
    assert body.keys() == {"model", "messages", "stream", "random_seed"}
    assert len(body["messages"][1]["tool_calls"][0]["id"]) == 9
    assert sent("openrouter:google/gemini", history)["messages"][1]["tool_calls"][0]["id"] == call.id
    with pytest.raises(BadRequestError, match="no logprobs"):
        sent("groq:m", options={"logprobs": True})


@pytest.mark.parametrize(
    ("name", "mode"),
    [("deepseek:m", "json_object"), ("vllm:m", "json_schema"), ("anthropic:claude-opus-5", None)],
)
def test_a_schema_that_the_server_would_not_show_is_in_the_prompt(name, mode):
    shape = {"type": "json_schema", "json_schema": {"schema": {"type": "object", "title": "FreeKeys"}}}
    body = sent(name, options={"response_format": shape})
    assert body.get("response_format", {}).get("type") == mode and "output_config" not in body
    assert "FreeKeys" in str(body.get("system") or body["messages"][0])


def test_a_parameter_goes_to_claude_under_an_alias_and_comes_back():
    schema = sent("anthropic:claude-opus-5", tools=[TOOL])["tools"][0]["input_schema"]
    [alias] = schema["properties"]
    assert "$" not in alias and schema["required"] == [alias]
    reply = {"content": [{"type": "tool_use", "id": "a", "name": "t", "input": {alias: 1}}]}
    assert json.loads(MessagesReader([TOOL], {}).whole(reply).tool_calls[-1].arguments) == {"$top": 1}
    tracker, text = CallTracker([TOOL]), json.dumps({alias: 1})
    tracker.delta({"function": {"name": "t"}}, whole=False)
    deltas = [tracker.delta({"function": {"arguments": each}}, whole=False) for each in text]
    assert "".join(each.arguments or "" for each in deltas) == '{"$top": 1}'
