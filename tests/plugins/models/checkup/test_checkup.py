import json

import pytest

from minimal_agent import Agent
from minimal_agent.llm import GenerateResponse
from minimal_agent.testing import Call, Raw, Reply, call
from minimal_agent_plugins.models.checkup import api
from minimal_agent_plugins.models.checkup.findings import Streamed, of_stream
from tests.support import results

CALL = call("look_up_word", key="test")
ANSWER = "marmalade 1 2 3"
PRICES = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1}


def refused(status, text):
    return Raw(json.dumps({"error": {"message": text}}).encode(), status)


def whole(text):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    return Raw(
        json.dumps({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 9}}).encode()
    )


async def faults(llm, **config):
    return [each for each in await api.check_endpoint(Agent(llm, config=config)) if each.level != "ok"]


def test_the_command_tries_the_endpoint_and_is_counted(cli, model):
    model.add(CALL, ANSWER)
    done = cli("doctor", "--call", "--json")
    found = {each["subject"]: each for each in json.loads(done.stdout)}
    assert done.returncode == 0
    assert [found[each]["level"] for each in ("call", "tool call", "tool result", "stream")] == ["ok"] * 4
    assert found["usage"]["text"] == "20 tokens in and 10 out"
    assert "llm.input_usd_per_mtok" in found["cost"]["text"]
    assert all(each["stream"] for each in model.requests) and results(model.requests[1]) == ["marmalade"]
    assert "scripted" in cli("budget").stdout


@pytest.mark.parametrize(
    ("steps", "level", "subject", "words"),
    [
        ([Reply(calls=[CALL], usage=None), ANSWER], "warning", "usage", "include_usage"),
        (['<tool_call>{"name": "look_up_word"}</tool_call>'], "error", "tool call", "as text"),
        (['{"name": "look_up_word", "parameters": {}}'], "error", "tool call", "as text"),
        (['look_up_word(key="test")'], "error", "tool call", "--tool-call-parser"),
        (["I have no look_up_word tool."], "error", "tool call", "did not"),
        ([Reply("Hm", finish_reason="length")], "error", "tool call", "output limit"),
        ([call("other")], "error", "tool call", "'other'"),
        ([Call("look_up_word", '{"key": ')], "error", "tool call", "do not fit"),
        ([Call("look_up_word", {"key": "test"}, id=""), ANSWER], "warning", "tool call", "no id"),
        ([CALL, whole(ANSWER * 5)], "warning", "stream", "one piece"),
        ([CALL, "I don't know."], "warning", "tool result", "may drop"),
        ([CALL, refused(400, "Roles must alternate")], "error", "tool result", "chat template"),
        ([CALL, refused(400, "Missing thought_signature")], "error", "tool result", "llm.backend"),
        ([CALL, refused(429, "Slow down")], "error", "tool result", "limiting requests"),
        ([refused(404, "Not Found")], "error", "call", "llm.base_url"),
        ([refused(404, "The model `scripted` does not exist")], "error", "call", "does not know the model"),
        ([refused(400, "scripted does not support tools")], "error", "call", "takes no tools"),
        ([refused(400, "Unknown field: stream_options")], "error", "call", "refuses stream_options"),
        ([refused(401, "Bad key sk-very-secret")], "error", "call", "API key"),
        ([Raw(b"<html>Welcome</html>")], "error", "call", "base URL"),
    ],
)
async def test_each_fault_is_named_with_its_remedy(model, steps, level, subject, words):
    model.add(*steps)
    [fault] = await faults(model.llm(api_key="sk-very-secret", settings=PRICES))
    assert (fault.level, fault.subject) == (level, subject)
    assert words in fault.text and "sk-very-secret" not in fault.text


async def test_no_retry_or_fallback_hides_a_failure(model):
    model.add(refused(503, "Down"), refused(403, "Denied"))
    llm = model.llm(fallbacks=[model.llm("spare")])
    own, spare = await faults(llm)
    assert own.subject == "call" and "Down" in own.text and len(model.requests) == 2
    assert spare.subject.startswith("fallback spare on ") and "Denied" in spare.text
    assert llm.fallbacks and llm.max_retries


async def test_the_agents_cap_refuses_the_call(model):
    own, spare = await faults(model.llm(fallbacks=[model.llm("spare")]), budget={"daily_tokens": 1})
    assert "not sent" in own.text and "not sent" in spare.text and not model.requests


async def test_a_silent_server_does_not_hold_the_command(model, monkeypatch):
    monkeypatch.setattr(api, "WAIT_SECONDS", 0)
    [fault] = await faults(model.llm())
    assert "llm.timeout" in fault.text


@pytest.mark.parametrize(
    ("first", "gap", "level"), [(3, 0.0002, "warning"), (3, 0.01, "ok"), (0.1, 0.0002, "ok")]
)
def test_a_late_burst_of_pieces_is_a_buffered_stream(first, gap, level):
    streamed = Streamed(GenerateResponse(text="x" * 60), [first + gap * n for n in range(60)], False)
    assert [each.level for each in of_stream(streamed)] == [level]
