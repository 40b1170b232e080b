import json

import openai
import pytest
from pydantic import BaseModel, ValidationError

from minimal_agent import Agent, Context
from minimal_agent.llm import (
    LLM,
    BadRequestError,
    ContextOverflowError,
    IncompleteReplyError,
    Message,
    ServerError,
)
from tests.plugins.models.responses.server import OUTPUT, REPLY, events, responses_server
from tests.plugins.models.responses.support import AUDIO, HELLO, PDF, PNG, TOOLS, continued, stream, streamed


@pytest.fixture
def server():
    with responses_server() as started:
        yield started


def connect(server, model="gpt-5"):
    return server.llm(model, settings={"api": "responses"}, max_retries=0)


@pytest.mark.parametrize(
    ("backend", "url", "api", "kind"),
    [
        ("openai", None, None, "Responses"),
        ("openai", "https://EU.api.openai.com/v1", None, "Responses"),
        ("openai", None, "chat", "ChatCompletions"),
        ("openai", "https://api.openai.com.example/v1", None, "ChatCompletions"),
        ("azure", "https://a.example", "responses", "Responses"),
        ("anthropic", None, None, "Messages"),
        ("anthropic", None, "chat", "ChatCompletions"),
        ("openrouter", None, "messages", "Messages"),
    ],
)
def test_the_host_or_the_setting_picks_the_format(backend, url, api, kind):
    llm = LLM("m", backend=backend, base_url=url, api_key="k", settings={"api": api})
    assert type(llm.connection).__name__ == f"{kind}Connection"


def test_the_check_against_the_sdk_sees_a_wrong_key_deep_in_a_request(server):
    with pytest.raises(ValidationError):
        server.check({"input": [{"role": "user", "content": [{"type": "input_text", "text": "", "x": 1}]}]})


async def test_the_sdk_reads_a_stream_as_we_do(server):
    async with (
        openai.AsyncOpenAI(base_url=server.url, api_key="k") as sdk,
        sdk.responses.stream(model="m", input="hi") as reading,
    ):
        snapshots = {(e.type, e.item_id): e.snapshot async for e in reading if hasattr(e, "snapshot")}
        theirs = await reading.get_final_response()
    for ours in (
        await streamed(connect(server), tools=TOOLS),
        await connect(server).generate(HELLO, tools=TOOLS),
    ):
        assert ours.text == theirs.output_text == snapshots["response.output_text.delta", "msg_1"]
        assert ours.reasoning == "\n\n".join(part.text for part in theirs.output[0].summary)
        assert [(c.id, c.arguments) for c in ours.tool_calls] == [
            (c.call_id, json.loads(snapshots["response.function_call_arguments.delta", c.id]))
            for c in theirs.output[2:]
        ]
        assert ([c.name for c in ours.tool_calls], ours.finish_reason) == (["cal.list", "now"], "tool_calls")
        assert list(ours.usage.model_dump().values()) == [100, 20, theirs.usage.total_tokens, 5, 60, 30]


async def test_encrypted_reasoning_goes_back_in_its_place_to_its_own_model(server):
    history = continued(await streamed(connect(server), tools=TOOLS))
    await connect(server).generate(history, tools=TOOLS)
    await connect(server, "gpt-4o").generate(history, tools=TOOLS)
    _, same, other = server.requests
    assert same["input"][1:5] == [{**OUTPUT[0], "summary": []}, *OUTPUT[1:]]
    assert (same["store"], same["include"]) == (False, ["reasoning.encrypted_content"])
    assert "SEALED" not in str(other) and "include" not in other


async def test_what_was_redacted_is_neither_kept_nor_sent(server):
    history = continued(await streamed(connect(server)), content="[gone]", reasoning=None)
    await connect(server).generate(history)
    for place in (str(history[1].opaque), str(server.requests[1])):
        assert "Caf" not in place and "Look" not in place
    assert server.requests[1]["input"][2]["content"][0]["text"] == "[gone]"


async def test_options_media_and_a_schema_take_the_formats_names(server):
    class Answer(BaseModel):
        n: int

    server.reply = {
        **REPLY,
        "output": [{**OUTPUT[1], "content": [{"type": "output_text", "text": '{"n":1}'}]}],
    }
    reply = await connect(server).generate_structured(
        [Message(role="user", content=[PNG, PDF])],
        schema=Answer,
        system="Be brief.",
        tools=TOOLS,
        tool_choice={"type": "function", "function": {"name": "cal.list"}},
        max_tokens=50,
        temperature=0,
        n=1,
        logprobs=True,
        effort="high",
        extra={"reasoning": {"summary": "auto"}, "text": {"verbosity": "low"}},
    )
    [sent] = server.requests
    assert reply.parsed == Answer(n=1)
    assert (sent["max_output_tokens"], sent["temperature"]) == (50, 0)
    assert sent["reasoning"] == {"summary": "auto", "effort": "high"}
    assert sent["tool_choice"] == {"type": "function", "name": sent["tools"][0]["name"]}
    assert (sent["text"]["format"]["name"], sent["text"]["verbosity"]) == ("Answer", "low")
    assert [part["type"] for part in sent["input"][1]["content"]] == ["input_image", "input_file"]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [("hi", {"seed": 0}, "seed"), ("hi", {"stop": "x"}, "stop"), ([AUDIO], {}, "audio")],
)
async def test_what_the_format_lacks_is_refused_before_sending(server, content, options, cause):
    with pytest.raises(BadRequestError, match=cause):
        await connect(server).generate([Message(role="user", content=content)], **options)
    assert not server.bodies


async def test_a_message_that_cannot_be_encoded_costs_later_requests_no_other_message(server):
    server.reply = REPLY | {"output": OUTPUT[1:2]}
    agent, context = Agent(connect(server), []), Context()
    await agent.ask("first", session=context)
    with pytest.raises(BadRequestError, match="audio"):
        await agent.ask([{"type": "text", "text": "second"}, AUDIO], session=context)
    await agent.ask("third", session=context)
    sent = json.dumps(server.requests[-1]["input"])
    expected = ["first", "Caf", "second", "Audio was left out", "third"]
    assert [text for text in expected if text in sent] == expected


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([], IncompleteReplyError),
        ([{"type": "error", "code": "server_error", "message": "x"}], ServerError),
        (
            [{"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}],
            ContextOverflowError,
        ),
    ],
)
async def test_a_stream_that_does_not_complete_is_an_error(server, ending, error):
    server.queued.append(stream(events(REPLY)[:-1] + ending))
    with pytest.raises(error):
        await streamed(connect(server))


async def test_a_cut_reply_and_a_refusal_say_so(server):
    output = [{**OUTPUT[1], "content": [{"type": "refusal", "refusal": "I won't."}]}]
    server.reply = {**REPLY, "status": "incomplete", "output": output}
    for reply in (await streamed(connect(server)), await connect(server).generate(HELLO)):
        assert (reply.finish_reason, reply.refusal, reply.text) == ("length", "I won't.", "")
