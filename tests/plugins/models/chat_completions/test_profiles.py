import json

import pytest

from minimal_agent import LLM, ConfigError, Message
from minimal_agent.llm import Endpoint
from minimal_agent_plugins.models.chat_completions.api import rewrite_schema
from minimal_agent_plugins.models.chat_completions.backends import target_of
from minimal_agent_plugins.models.chat_completions.connection import ChatCompletionsProvider
from tests.plugins.models.chat_completions.support import ask, connect, whole

HI = [Message(role="user", content="hi")]


@pytest.mark.parametrize("backend", ["gemini", "deepseek", "azure", "ollama", "vllm", "llamacpp"])
async def test_a_backend_gets_its_own_key_and_no_other(model, monkeypatch, backend):
    monkeypatch.setenv("OPENAI_API_KEY", "openais")
    monkeypatch.setenv(f"{backend.upper()}_API_KEY", "own")
    model.add("ok")
    await LLM("m", backend=backend, base_url=model.url).generate(HI)
    assert model.headers[0]["authorization"] == "Bearer own"
    assert model.headers[0].get("api-key") == ("own" if backend == "azure" else None)


@pytest.mark.parametrize("backend", ["gemini", "deepseek", "azure"])
def test_a_missing_key_names_its_variable(model, backend):
    with pytest.raises(ConfigError, match=f"{backend.upper()}_API_KEY"):
        connect(model.url, backend)


@pytest.mark.parametrize(("backend", "path"), [("azure", "/openai/v1"), ("ollama", "/v1"), ("localhost", "")])
def test_a_bare_host_gets_the_backends_path(model, backend, path):
    host = model.url.removesuffix("/v1")
    assert (
        target_of(Endpoint(backend=backend, model="m", api_key="k", base_url=host + "/")).url == host + path
    )


def test_other_wire_formats_are_left_to_their_providers():
    endpoints = [
        Endpoint(backend="openai", model="m", api=api) for api in (None, "chat", "responses", "messages")
    ]
    assert list(map(ChatCompletionsProvider().rank, endpoints)) == [1, 1, 0, 0]


async def test_openrouter_is_asked_to_cache_only_where_it_must_be(model):
    model.add("ok", "ok")
    for name in ("anthropic/claude", "openai/gpt"):
        await model.llm(name, backend="openrouter", api_key="k").generate(HI)
    assert [each.get("cache_control") for each in model.requests] == [{"type": "ephemeral"}, None]


async def test_cache_writes_and_thinking_that_is_only_in_the_total_are_counted(model):
    details = {"cache_write_tokens": 8}
    model.add(
        whole(
            usage={
                "prompt_tokens": 10,
                "completion_tokens": 5,
                "total_tokens": 115,
                "prompt_tokens_details": details,
            }
        )
    )
    usage = (await ask(connect(model.url))).usage
    assert (usage.completion_tokens, usage.reasoning_tokens, usage.cache_write_tokens) == (105, 100, 8)


@pytest.mark.parametrize("dialect", ["openai", "gemini"])
@pytest.mark.parametrize(
    "shape", [lambda refs: {"anyOf": refs}, lambda refs: {"properties": dict(zip("abcd", refs, strict=True))}]
)
def test_references_that_multiply_or_recur_stay_small(dialect, shape):
    levels = {str(n): shape([{"$ref": f"#/$defs/{(n + 1) % 40}"}] * 4) for n in range(40)}
    assert len(json.dumps(rewrite_schema({"$ref": "#/$defs/0", "$defs": levels}, dialect))) < 100_000


def test_names_and_values_that_look_like_keywords_are_left_alone():
    named = {"$ref": {"type": "string"}, "anyOf": {"type": "object", "default": {"type": "array"}}}
    schema = {"type": "object", "properties": named}
    assert rewrite_schema(schema, "gemini") == rewrite_schema(schema, "openai") == schema
