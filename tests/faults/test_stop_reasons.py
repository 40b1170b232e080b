"""However a reply ends, in any format, a run is `completed` only if the model answered."""

import json

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, tool
from minimal_agent.audit import verify_session
from minimal_agent.llm import IncompleteReplyError, OutputValidationError
from minimal_agent.testing import Call, ModelServer, Raw, Reply, sse
from minimal_agent_plugins.compaction.api import SummaryError, compact, context_use
from minimal_agent_plugins.replay.api import assert_replays
from tests.plugins.models.anthropic import server as messages
from tests.plugins.models.responses import server as responses
from tests.plugins.models.responses.support import TypedServer
from tests.support import user

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def as_message(reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [{"type": "tool_use", "id": "a", "name": each.name, "input": {}} for each in reply.calls]
    return messages.REPLY | {"content": content, "stop_reason": reply.finish_reason or "end_turn"}


def as_response(reply):
    said = responses.OUTPUT[1] | {"content": [{"type": "output_text", "text": reply.text, "annotations": []}]}
    output = [said] if reply.text else []
    output += [responses.OUTPUT[3] | {"name": each.name} for each in reply.calls]
    cut = {"status": "incomplete", "incomplete_details": {"reason": reply.finish_reason}}
    return responses.REPLY | {"output": output} | (cut if reply.finish_reason else {})


def serving(api, *replies):
    if api == "chat":
        return ModelServer(replies)
    module, write = (messages, as_message) if api == "messages" else (responses, as_response)
    left = iter(replies)
    check = messages.check if api == "messages" else responses.responses_server().check
    return TypedServer(check, module.events, lambda request: write(next(left)))


@pytest.fixture
def ask(workspace):
    async def ask(api, *replies, stream=False, **options):
        @tool
        def pay() -> str:
            """Pay."""
            ask.paid += 1
            return "paid"

        with serving(api, *replies) as server:
            ask.server, ask.paid = server, 0
            ask.agent = Agent(server.llm(settings={"api": api}, **options), [pay], workspace_root=workspace)
            ask.session = await ask.agent.create_session()
            return await ask.agent.ask("Go", session=ask.session, stream=stream)

    return ask


@streamed_or_not
@pytest.mark.parametrize(
    ("api", "reason"),
    [
        ("messages", "schema_enforcement_failed"),
        ("chat", "schema_enforcement_failed"),
        ("chat", "insufficient_system_resource"),
        ("chat", "network_error"),
        ("chat", "function_call_filter: MALFORMED_FUNCTION_CALL"),
    ],
)
async def test_a_failed_reply_is_billed_thrown_away_and_asked_for_again(ask, api, reason, stream):
    result = await ask(api, Reply("Half", [Call("pay")], finish_reason=reason), Reply("Whole"), stream=stream)
    assert (result.status, result.text, ask.paid) == ("completed", "Whole", 0)
    assert [each.text for each in ask.session.context.store] == ["Go", "Whole"]
    assert result.usage.completion_tokens == 2 * (5 if api == "chat" else 20)
    assert verify_session(ask.session).ok


async def test_when_the_retries_run_out_the_error_names_the_reason(ask):
    with pytest.raises(IncompleteReplyError, match="network_error"):
        await ask("chat", Reply("Half", finish_reason="network_error"), max_retries=0)


@streamed_or_not
@pytest.mark.parametrize(
    ("api", "reason", "said"),
    [
        ("chat", "model_length", "output limit"),
        ("chat", "MAX_TOKENS", "output limit"),
        ("chat", "sensitive", "content filter"),
        ("chat", "brand_new", "'brand_new'"),
        ("messages", "server_timeout", "'server_timeout'"),
        ("responses", "reasoning_deadline_exceeded", "'reasoning_deadline_exceeded'"),
    ],
)
async def test_a_cut_or_an_unknown_reason_is_truncated_and_runs_nothing(ask, api, reason, said, stream):
    result = await ask(api, Reply("Half", [Call("pay")], finish_reason=reason), stream=stream)
    assert (result.status, result.text, ask.paid) == ("truncated", "Half", 0)
    assert said in result.reason


@pytest.mark.parametrize(
    ("calling", "ending"), [("tool_use", "end_turn"), ("TOOL_CALL", "COMPLETE"), ("eos", "eos_token")]
)
async def test_other_words_for_an_ordinary_end_are_successes(ask, calling, ending):
    result = await ask(
        "chat", Reply("", [Call("pay")], finish_reason=calling), Reply("Paid", finish_reason=ending)
    )
    assert (result.status, ask.paid) == ("completed", 1)


@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_a_paused_turn_goes_on(ask, api, stream):
    result = await ask(api, Reply("Searching", finish_reason="pause_turn"), Reply("Found"), stream=stream)
    assert (result.status, result.text) == ("completed", "Searching\n\nFound")
    assert result.output == result.text
    assert b"Searching" in ask.server.bodies[1]
    assert_replays(ask.agent, ask.session.session_dir)


@pytest.mark.parametrize(("output", "answer"), [(str, "One\n\nTwo\n\n[3]"), (list[int], [3])])
async def test_only_an_answer_in_words_includes_what_came_before_its_pauses(output, answer):
    paused = [Reply(text, finish_reason="pause_turn") for text in ("One", "Two")]
    replies = iter([*paused, Reply("[3]"), Reply("Next")])
    with ModelServer(lambda request: next(replies)) as server:
        agent = Agent(server.llm())
        result = await agent.ask("Go", output=output)
        assert result.output == answer
        assert (await agent.ask("More", history=result.messages)).text == "Next"


async def test_pauses_count_as_turns():
    with ModelServer(lambda request: Reply("Still", finish_reason="pause_turn")) as server:
        assert (await Agent(server.llm(), max_turns=3).ask("Go")).status == "max_turns"
    assert len(server.requests) == 3


@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
async def test_a_reply_with_nothing_in_it_is_no_answer(ask, api, stream):
    result = await ask(api, Reply(""), stream=stream)
    assert result.status == "truncated" and "empty" in result.reason


def chunk(finish=None, native=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish, "native_finish_reason": native}]}


@pytest.mark.parametrize(
    ("chunks", "said"),
    [
        ([], "empty"),
        ([chunk("stop", reasoning="I should pay.", content="\n")], "empty"),
        ([chunk("stop", refusal="I can't.")], "refused"),
        ([chunk("tool_calls", content="Paying now.")], "holds no call"),
        ([chunk("length", content="Half"), chunk("stop")], "output limit"),
    ],
)
async def test_other_streams_that_are_no_answer(ask, chunks, said):
    result = await ask("chat", Raw(sse(*chunks, "[DONE]")), stream=True)
    assert result.status == "truncated" and said in result.reason


async def test_a_failure_that_a_gateway_calls_a_stop_is_retried(ask):
    failed = Raw(sse(chunk("stop", "MALFORMED_FUNCTION_CALL", content="Paying."), "[DONE]"))
    assert (await ask("chat", failed, "Whole", stream=True)).text == "Whole"


class Count(BaseModel):
    n: int


async def test_a_structured_answer_is_retried_or_refused_alike(model):
    one, two = (json.dumps({"n": n}) for n in (1, 2))
    model.add(Reply(one, finish_reason="schema_enforcement_failed"), two, Reply(one, finish_reason="new"))
    assert (await model.llm().generate_structured([user("Count")], schema=Count)).parsed.n == 2
    with pytest.raises(OutputValidationError, match="'new'"):
        await model.llm().generate_structured([user("Count")], schema=Count)


@pytest.mark.parametrize("reason", ["length", "model_length", "pause_turn", "brand_new"])
async def test_half_a_summary_does_not_replace_the_conversation(model, workspace, reason):
    model.add("Noted", Reply("The user", finish_reason=reason))
    agent = Agent(model.llm(), plugins=["compaction"], workspace_root=workspace)
    session = await agent.create_session()
    await agent.ask("The code is 4711.", session=session)
    with pytest.raises(SummaryError):
        await compact(agent, session)
    assert (await context_use(agent, session)).summary == ""
