"""The live contract, on loopback servers of the three formats. No test here reaches a vendor."""

import json
import re

import pytest

from minimal_agent import LLM
from minimal_agent.testing import ModelServer, Raw, Reply, call
from tests.live import contract
from tests.live.vendors import VENDORS, run
from tests.plugins.models.anthropic import server as messages
from tests.plugins.models.responses import server as responses

UNKNOWN = Raw(b'{"error": {"message": "The model does not exist"}}', 404)


def think(request):
    """What a model would answer, whatever the format."""
    said = json.dumps(request.get("messages") or request["input"])
    tools = [each.get("function", each)["name"] for each in request.get("tools", ())]
    if known := re.search(r"marmalade|K[0-9a-f]{6}", said):
        return Reply(f"It is {known[0]}.")
    if "Count from" in said:
        return Reply("1 2 3", finish_reason="length")
    if "door_code" in tools:
        return Reply(calls=[call("door_code")])
    if "look_up_word" in tools:
        return Reply(calls=[call("look_up_word", key="test")])
    if tools:
        return Reply(calls=[call(tools[0], city="Oslo")])
    return Reply('{"city": "Oslo"}')


def as_message(request):
    reply = think(request)
    content = [{"type": "tool_use", "id": "a", "name": c.name, "input": c.arguments} for c in reply.calls]
    reason = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}[reply.finish]
    return messages.REPLY | {
        "content": content or [{"type": "text", "text": reply.text}],
        "stop_reason": reason,
    }


def as_response(request):
    reply = think(request)
    output = [responses.OUTPUT[2] | {"name": c.name, "arguments": c.arguments_json} for c in reply.calls]
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    said = responses.OUTPUT[1] | {"phase": "final_answer", "content": content}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return responses.REPLY | {"output": output or [said]} | (cut if reply.finish == "length" else {})


def serve(api):
    if api == "chat":
        server = ModelServer(think)
    else:
        server = messages.messages_server() if api == "messages" else responses.responses_server()
        server.reply = as_message if api == "messages" else as_response
    respond = server.respond
    server.respond = lambda body, headers: UNKNOWN if b"no-such-model" in body else respond(body, headers)
    return server


@pytest.mark.parametrize(
    ("backend", "api"), [("localhost", "chat"), ("openai", "responses"), ("anthropic", "messages")]
)
async def test_each_format_keeps_the_contract(backend, api):
    with serve(api) as server:
        for clause in contract.CLAUSES:
            await clause(LLM("m", backend=backend, base_url=server.url, api_key="k", settings={"api": api}))


@pytest.mark.parametrize("clause", contract.CLAUSES)
async def test_each_clause_fails_on_a_server_that_breaks_it(clause):
    with ModelServer(lambda request: Reply('{"city": "Bergen"}')) as server, pytest.raises(AssertionError):
        await clause(server.llm())


async def test_the_run_names_what_it_skipped_and_fails_if_nothing_ran(monkeypatch, capsys):
    for backend in VENDORS:
        monkeypatch.delenv(f"LIVE_{backend.upper()}_MODEL", raising=False)
    assert not await run(["anthropic", "vllm"])
    assert "Nothing ran" in capsys.readouterr().out

    monkeypatch.setenv("LIVE_VLLM_MODEL", "m")
    with serve("chat") as server:
        monkeypatch.setenv("VLLM_BASE_URL", server.url)
        monkeypatch.setenv("LLM_BACKEND_API_KEY", "for-another-vendor")
        assert await run(["anthropic", "vllm"])
        assert "for-another-vendor" not in str(server.headers)
        assert "skipped anthropic: ANTHROPIC_API_KEY is not set" in capsys.readouterr().out
        server.respond = lambda *_: UNKNOWN
        assert not await run(["vllm"])
    assert "FAILED  vllm:m answers and counts tokens: BadRequestError" in capsys.readouterr().out
