import json

import anthropic
import pytest
from pydantic import BaseModel, Field

from minimal_agent.llm import (
    LLM,
    BadRequestError,
    ContextOverflowError,
    IncompleteReplyError,
    Message,
    ModelRequest,
    ServerError,
)
from minimal_agent.testing import Raw
from tests.plugins.models.anthropic.server import CONTENT, REPLY, events, messages_server
from tests.plugins.models.responses.support import AUDIO, HELLO, PDF, PNG, TOOLS, continued, stream, streamed


@pytest.fixture
def server():
    with messages_server() as started:
        yield started


def connect(server, model="claude-sonnet-4-6", **options):
    return server.llm(model, backend="anthropic", api_key="the-key", max_retries=0, **options)


async def test_the_sdk_reads_a_stream_as_we_do(server):
    question = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    async with (
        anthropic.AsyncAnthropic(base_url=server.url, api_key="the-key") as sdk,
        sdk.messages.stream(**question) as reading,
    ):
        theirs = await reading.get_final_message()
    for ours in (
        await streamed(connect(server), tools=TOOLS),
        await connect(server).generate(HELLO, tools=TOOLS),
    ):
        assert ours.text == "".join(b.text for b in theirs.content if b.type == "text")
        assert ours.reasoning == "".join(b.thinking for b in theirs.content if b.type == "thinking")
        assert [(c.id, c.arguments) for c in ours.tool_calls] == [
            (b.id, b.input) for b in theirs.content if b.type == "tool_use"
        ]
        assert ([c.name for c in ours.tool_calls], ours.finish_reason) == (["cal.list", "now"], "tool_calls")
        counts = ours.usage.model_dump(exclude={"cost_usd"}).values()
        assert list(counts) == [100, theirs.usage.output_tokens, 120, None, 60, 30]
    assert server.headers[1]["x-api-key"] == "the-key"
    assert server.headers[1]["authorization"] == server.headers[0]["authorization"]
    assert server.headers[1]["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/messages"])
def test_the_base_url_may_come_with_or_without_its_version(path):
    llm = LLM("m", backend="anthropic", api_key="k", base_url=f"https://a.example/anthropic{path}")
    assert llm.connection.target.url == "https://a.example/anthropic/v1"


async def test_thinking_goes_back_exactly_as_it_came(server):
    for reply in (
        await streamed(connect(server), tools=TOOLS),
        await connect(server).generate(HELLO, tools=TOOLS),
    ):
        await connect(server).generate(continued(reply), tools=TOOLS)
        assert server.requests[-1]["messages"][1]["content"] == CONTENT
        assert "Look" not in str(reply.opaque) and "Caf" not in str(reply.opaque)


async def test_redacted_text_is_sent_and_edited_thinking_is_not(server):
    reply = await streamed(connect(server))
    await connect(server).generate(continued(reply, content="[gone]"))
    await connect(server).generate(continued(reply, reasoning=reply.reasoning.replace("Look", "****")))
    _, text, thinking = map(str, server.requests)
    assert "[gone]" in text and "Caf" not in text and "SIGNED" in text
    assert "SIGNED" not in thinking and "HIDDEN" not in thinking


@pytest.mark.filterwarnings("ignore:TypedDict class .* allows extra items")
async def test_a_model_that_binds_thinking_is_told_to_drop_what_compaction_made_stale(server):
    llm = connect(server, "claude-haiku-5-5", default_headers={"Anthropic-Beta": "mine"})
    history = continued(await streamed(llm))
    await llm.generate(history)
    await llm.generate(history, effort="none")
    first, second, off = server.requests
    assert "thinking" not in first and "SIGNED" not in str(off)
    assert second["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert server.headers[1]["anthropic-beta"] == "mine,thinking-binding-controls-2026-08-01"


async def test_breakpoints_move_while_each_messages_piece_stays(server):
    llm = connect(server)
    history = [Message(role="system", content="Be brief."), *continued(await streamed(llm))]
    longer = [*history, Message(role="assistant", content="ok"), Message(role="user", content="more")]
    encoder = llm.connection.encoder()
    before, after, slid = (
        encoder.encode(ModelRequest(messages=each, tools=TOOLS)) for each in (history, longer, longer[2:])
    )
    assert {id(piece) for piece in before[:-1]} <= set(map(id, after))
    assert slid == llm.connection.encoder().encode(ModelRequest(messages=longer[2:], tools=TOOLS))
    body = json.loads(b"".join(after))
    server.check(body)
    assert ["cache_control" in turn["content"][-1] for turn in body["messages"]] == [
        False,
        False,
        True,
        False,
        True,
    ]
    assert "cache_control" in body["system"][0]
    await llm.generate(longer, extra={"cache_control": None})
    assert b"cache_control" not in server.bodies[0] + server.bodies[1]


@pytest.mark.parametrize(
    ("model", "limit", "thinking"),
    [
        ("claude-opus-5", None, {"type": "adaptive", "display": "summarized"}),
        ("claude-haiku-4-5-20251001", None, {"type": "enabled", "budget_tokens": 16384}),
        ("claude-sonnet-4-20250514", 4000, {"type": "enabled", "budget_tokens": 3000}),
    ],
)
async def test_effort_becomes_the_thinking_that_the_model_takes(server, model, limit, thinking):
    await connect(server, model).generate(HELLO, effort="high", max_tokens=limit)
    [sent] = server.requests
    assert (sent["thinking"], sent["max_tokens"]) == (thinking, limit or 32000)
    assert sent.get("output_config") == ({"effort": "high"} if thinking["type"] == "adaptive" else None)


async def test_options_media_and_a_schema_take_the_formats_names(server):
    class Answer(BaseModel):
        n: int = Field(ge=1)

    server.reply = {**REPLY, "content": [{"type": "text", "text": '{"n":1}'}], "stop_reason": "end_turn"}
    notes = {"type": "file", "file": {"file_data": "data:text/plain;base64,aGk="}}
    reply = await connect(server).generate_structured(
        [Message(role="user", content=[PNG, PDF, notes, {"type": "text", "text": " "}])],
        schema=Answer,
        tools=TOOLS,
        tool_choice="required",
        parallel_tool_calls=False,
        stop="END",
        user="u",
    )
    [sent] = server.requests
    schema = sent["output_config"]["format"]["schema"]
    assert reply.parsed == Answer(n=1)
    assert (schema["additionalProperties"], schema["properties"]["n"]["description"]) == (
        False,
        '{"minimum":1}',
    )
    assert sent["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    assert (sent["stop_sequences"], sent["metadata"]) == (["END"], {"user_id": "u"})
    assert [block["source"]["data"] for block in sent["messages"][0]["content"]] == [
        "iVBORw0K",
        "JVBERi0x",
        "hi",
    ]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("hi", {"n": 2}, "no n"),
        ("hi", {"effort": "low", "max_tokens": 500}, "over 1024"),
        ("hi", {"response_format": {"type": "json_object"}}, "without a schema"),
        (
            "hi",
            {"seed": 1},
            "no seed",
        ),
        ([AUDIO], {}, "audio"),
        ([{"type": "file", "file": {"filename": "a.zip", "file_data": "//79"}}], {}, "a.zip"),
    ],
)
async def test_what_the_format_lacks_is_refused_before_sending(server, content, options, cause):
    with pytest.raises(BadRequestError, match=cause):
        await connect(server, "claude-haiku-4-5").generate([Message(role="user", content=content)], **options)
    assert not server.bodies


@pytest.mark.parametrize(
    ("raw", "error"),
    [
        (stream(events(REPLY)[:9]), IncompleteReplyError),
        (stream([*events(REPLY)[:9], {"type": "error", "error": {"type": "overloaded_error"}}]), ServerError),
        (Raw(b'{"error":{"message":"prompt is too long, the-key"}}', status=400), ContextOverflowError),
        (Raw(b'{"choices":[]}'), BadRequestError),
        (Raw(b"<html>"), BadRequestError),
    ],
)
async def test_a_failure_has_its_kind_and_shows_no_key(server, raw, error):
    server.queued.append(raw)
    with pytest.raises(error) as caught:
        await streamed(connect(server))
    assert "the-key" not in str(caught.value)
