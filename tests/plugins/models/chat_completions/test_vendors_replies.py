"""Where vendors' replies and errors leave the common form."""

import pytest

from minimal_agent import LLM, Agent, Message
from minimal_agent.audit import verify_session
from minimal_agent.llm import (
    BadRequestError,
    ContextOverflowError,
    LLMError,
    LLMTool,
    QuotaError,
    RateLimitError,
    ReasoningConfig,
    ServerError,
)
from minimal_agent.testing import Call, Raw, sse
from minimal_agent_plugins.replay.api import assert_replays
from tests.plugins.models.chat_completions.support import ask, connect, delta, failure, whole
from tests.support import add

HI = [Message(role="user", content="hi")]
ADD = {"id": "c1", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}
COUNTS = {"prompt_tokens": 10, "completion_tokens": 4}


def piece(name=None, arguments=None, index=0, **fields):
    return delta(tool_calls=[{"index": index, **fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize("ending", [[delta("tool_calls")], ["[DONE]"]])
@pytest.mark.parametrize(
    ("pieces", "names"),
    [
        ([piece("no", id="1"), piece("te"), piece(None, "{}")], ["note"]),
        ([piece("no", "{", id="1"), piece("te", "}", id="1")], ["note"]),
        ([piece("note"), piece("_a"), piece("ll", "{}")], ["note_all"]),
        ([piece("no"), piece("li", index=1), piece("te"), piece("st", index=1)], ["note", "list"]),
        ([piece("note"), piece("note", "{}")], ["note"]),
        ([piece("note"), piece("list")], ["note", "list"]),
        ([piece("no", id="1"), piece("te", id="2")], ["no", "te"]),
        ([piece("no", "{}")], ["no"]),
    ],
)
async def test_a_name_in_pieces_is_one_name(model, pieces, names, ending):
    tools = [LLMTool(name=name, description="", parameters={}) for name in ("note", "note_all", "list")]
    model.add(Raw(sse(*pieces, *ending)))
    reply = await ask(connect(model.url), stream=True, tools=tools)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [(name, {}) for name in names]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "said",
    [
        {"reasoning_details": [{"text": "2+"}, {"summary": "2"}, {"data": "sealed"}]},
        {"reasoning": "2+2", "reasoning_details": [{"text": "2+2"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "2+2"}]}]},
        {"reasoning": "2+2"},
    ],
)
async def test_reasoning_is_read_once_wherever_it_is(model, said, stream):
    model.add(Raw(sse(delta("stop", **said))) if stream else whole(said))
    reply = await model.llm(reasoning_config=ReasoningConfig()).generate(HI)
    assert (reply.text, reply.reasoning) == ("", "2+2")


@pytest.mark.parametrize(
    "reported",
    [
        {"usage": {**COUNTS, "num_cached_tokens": 8}},
        {"usage": {**COUNTS, "cached_tokens": 8, "prompt_tokens_details": {"cached_tokens": 0}}},
        {"x_groq": {"usage": {**COUNTS, "prompt_tokens_details": {"cached_tokens": 8}}}},
    ],
)
async def test_usage_is_read_under_a_vendors_own_name(model, reported):
    model.add(Raw(sse({**delta(content="a"), "x_groq": {"id": "r"}}, {**delta("stop"), **reported})))
    usage = (await ask(connect(model.url), stream=True)).usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens) == (10, 4, 8)


@pytest.mark.parametrize("stream", [False, True])
async def test_an_unknown_server_gets_back_what_came_with_a_call(model, stream):
    said = {"reasoning_content": "plan", "tool_calls": [{**ADD, "extra_content": {"seal": "s"}}]}
    model.add(Raw(sse(delta("tool_calls", **said))) if stream else whole(said))
    model.add(whole({"content": "3", "reasoning_content": "done"}), "Yes")
    llm = LLM("m", backend="localhost", base_url=model.url)
    first = await Agent(llm, [add]).ask("1 + 2?")
    await Agent(llm, [add]).ask("Sure?", session=first.session_id)
    for request, expected in zip(model.requests[1:], (["plan"], ["plan", None]), strict=True):
        replies = [each for each in request["messages"] if each["role"] == "assistant"]
        assert [each.get("reasoning_content") for each in replies] == expected
        assert replies[0]["tool_calls"][0]["extra_content"] == {"seal": "s"}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"error": {"message": "You have reached your specified API usage limits."}}, QuotaError),
        (
            400,
            {"error": {"message": "You have reached your specified workspace API usage limits"}},
            QuotaError,
        ),
        (
            429,
            {"error": {"message": "No", "details": {"error_code": "enforced_spend_limit_reached"}}},
            QuotaError,
        ),
        (429, {"error": {"message": "That would exceed your monthly spend limit"}}, QuotaError),
        (429, {"Message": "Too many tokens per day"}, QuotaError),
        (429, {"message": "Too many tokens, please wait"}, RateLimitError),
        (400, {"error": {"message": "The schema of spend_limit is not valid"}}, BadRequestError),
        (400, {"error": {"message": "Please reduce the length of the messages"}}, ContextOverflowError),
        (400, {"error": "prompt too long; exceeded max context length by 9 tokens"}, ContextOverflowError),
        (400, {"message": "too many total text bytes: 9 > 8"}, ContextOverflowError),
        (500, {"error": "context deadline exceeded"}, ServerError),
    ],
)
async def test_an_error_is_known_by_its_words(model, status, body, kind):
    model.add(failure(status, body))
    with pytest.raises(LLMError) as caught:
        await ask(connect(model.url))
    assert type(caught.value) is kind


@pytest.mark.parametrize(
    "refused",
    [
        failure(503, {"error": "Down"}, X_Should_Retry="false"),
        failure(400, {"error": "You have reached your specified API usage limits."}),
    ],
)
async def test_what_must_not_be_retried_goes_to_the_fallback(model, refused):
    model.add(refused, "ok")
    spare = LLM("spare", backend="localhost", base_url=model.url)
    assert (
        await LLM("m", backend="localhost", base_url=model.url, fallbacks=[spare]).generate(HI)
    ).text == "ok"
    assert [each["model"] for each in model.requests] == ["m", "spare"]


@pytest.mark.parametrize("said", ["No tools here. Use /v1/responses", "It is only supported in v1/responses"])
async def test_a_model_that_needs_the_responses_api_names_the_setting(model, said):
    model.add(failure(400, {"error": {"message": said}}))
    with pytest.raises(BadRequestError, match='Set api = "responses" for'):
        await ask(connect(model.url))


REJECTED = {"error": {"code": "tool_use_failed", "message": "The call has no 'file'", "status_code": 400}}


@pytest.mark.parametrize(
    "rejected", [failure(400, REJECTED), Raw(sse(delta(content="Let me"), REJECTED))], ids=["whole", "stream"]
)
async def test_the_model_is_told_of_a_call_that_the_provider_rejected(model, rejected):
    model.add(*[rejected] * 3, Call("add", {"a": 1, "b": 2}), rejected, "3")
    agent = Agent(model.llm(), [add])
    session = await agent.create_session()
    result = await agent.ask("1 + 2?", session=session)
    assert (result.status, result.text) == ("completed", "3")
    assert [body.count(b"The call has no 'file'") for body in model.bodies] == [0, 1, 2, 3, 3, 4]
    assert verify_session(session).ok
    assert assert_replays(agent, session).matched == 6


async def test_a_model_whose_calls_are_always_rejected_is_given_up_on(model):
    model.add(*[failure(400, REJECTED)] * 4)
    with pytest.raises(BadRequestError, match=r"rejected what .* wrote: The call has no 'file'"):
        await Agent(model.llm(), [add]).ask("1 + 2?")
    assert len(model.requests) == 4


async def test_a_sub_agent_is_told_and_its_parent_is_not(model):
    helper = Agent(model.llm(), [add]).as_tool(name="helper", description="Adds.")
    model.add(Call("helper", {"task": "1 + 2?"}), failure(400, REJECTED), "3", "It is 3")
    assert (await Agent(model.llm(), [helper]).ask("Ask the helper.")).text == "It is 3"
    assert [b"has no 'file'" in body for body in model.bodies] == [False, False, True, False]


async def test_sources_given_as_bare_addresses_are_citations(model):
    model.add(whole(citations=["https://example.org/a", 7]))
    result = await Agent(LLM("m", backend="localhost", base_url=model.url)).ask("hi")
    assert [each.url for each in result.citations] == ["https://example.org/a"]
