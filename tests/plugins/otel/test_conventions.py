import json

from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names

from minimal_agent import Agent
from minimal_agent.testing import Raw, call
from minimal_agent_plugins.otel.export import Telemetry
from minimal_agent_plugins.otel.sdk import Sdk
from tests.support import add


async def test_replies_have_a_finish_reason_and_cache_and_reasoning_tokens(model, monkeypatch):
    sdk, exporter = Sdk(None, {}), InMemorySpanExporter()
    sdk._traces.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(Telemetry, "_start", lambda self: sdk)
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    cut = {"choices": [{"message": {"content": "It is"}, "finish_reason": "length"}], "usage": usage}
    model.add(call("add", a=1, b=2), Raw(json.dumps(cut).encode()))
    config = {"otel": {"endpoint": model.url, "content": True}}
    await Agent(model.llm(), [add], plugins=["otel"], config=config).ask("1+2?")
    chats = [each.attributes for each in exporter.get_finished_spans() if each.name == "chat scripted"]
    replies = [reply for each in chats for reply in json.loads(each[names.GEN_AI_OUTPUT_MESSAGES])]
    assert [each["finish_reason"] for each in replies] == ["tool_call", "length"]
    assert chats[1][names.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS] == 60
    assert chats[1][names.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS] == 30
    assert chats[1][names.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS] == 5
