import itertools
import threading

import pytest
from hypothesis import given, settings, strategies as st

from minimal_agent.llm import BadRequestError, IncompleteReplyError, Usage
from minimal_agent.testing import Raw, Reply, sse
from minimal_agent_plugins.models.chat_completions.sse import EventSplitter
from tests.plugins.models.chat_completions.support import ask, connect, delta, send, whole

COUNTS = {"prompt_tokens": 10, "completion_tokens": 4}


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(1, 70)))
def test_events_are_the_same_however_the_bytes_are_cut(end, cuts):
    text = "a\u2028\x85\x0b\x0cé".encode()
    data = end.join([b": hi", b"", b"event: e", b"data:1", b"data:2", b"", b"id: 3", b"data: " + text])
    blocks = [data[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), 100]) if data[a:b]]
    splitter = EventSplitter()
    events = [event for block in [*blocks, b""] for event in splitter.feed(block)]
    assert events == [(b"e", b"1\n2"), (b"", text)]


async def test_a_plain_reply_is_one_chunk_with_raw_only_on_request(model):
    model.add(whole(id="r1"), whole(id="r2"))
    [chunk] = [chunk async for chunk in send(connect(model.url))]
    assert (chunk.text, chunk.finish_reason, chunk.raw) == ("ok", "stop", None)
    assert (await ask(connect(model.url), want_raw=True)).raw.id == "r2"


async def test_a_chunk_is_handed_on_before_the_next_is_sent(model):
    seen = threading.Event()

    def body():
        yield sse(delta(content="one"))
        yield sse(delta("stop", content="two" if seen.wait(5) else "late"))

    model.add(Raw(body()))
    texts = []
    async for chunk in send(connect(model.url), stream=True):
        texts.append(chunk.text)
        seen.set()
    assert texts == ["one", "two"]


@pytest.mark.parametrize("start", [[], [b"\xef", b"\xbb\xbf"], [b"\n  \n", b"\n"]])
@pytest.mark.parametrize("body", [whole().body, sse(delta("stop", content="ok"))])
async def test_either_format_is_read_after_a_bom_or_blanks(model, start, body):
    model.add(Raw([*start, body]))
    assert (await ask(connect(model.url), stream=True)).text == "ok"


async def test_a_character_split_between_chunks_is_put_together(model):
    model.add(Raw(sse(delta(content="\ud83d"), delta("stop", content="\ude00"))))
    assert (await ask(connect(model.url), stream=True)).text == "😀"


@pytest.mark.parametrize(
    ("sent", "asked"), [("reasoning_content", None), ("reasoning", None), ("thoughts", "thoughts")]
)
async def test_reasoning_is_read_from_the_usual_fields_or_the_named_one(model, sent, asked):
    model.add(whole({"content": "4", sent: "2+2"}))
    reply = await ask(connect(model.url), reasoning_field=asked)
    assert (reply.text, reply.reasoning) == ("4", "2+2")


async def test_a_refusal_and_content_in_parts_are_read(model):
    model.add(whole({"refusal": "No.", "content": [{"type": "thinking"}, {"type": "text", "text": "a"}]}))
    reply = await ask(connect(model.url))
    assert (reply.text, reply.refusal) == ("a", "No.")


async def test_other_choices_stay_out_of_the_text_and_show_in_raw(model):
    other = {"choices": [{"index": 1, "delta": {"content": "B"}, "finish_reason": "length"}]}
    model.add(Raw(sse(delta(content="a"), other, delta("stop", content="a"))))
    chunks = [chunk async for chunk in send(connect(model.url), stream=True, want_raw=True)]
    assert [(chunk.text, chunk.finish_reason) for chunk in chunks] == [("a", None), ("", None), ("a", "stop")]
    assert chunks[1].raw.to_dict() == other


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ({"prompt_tokens_details": None, "cost": "free"}, {}),
        (
            {
                "prompt_tokens_details": {"cached_tokens": 8},
                "completion_tokens_details": {"reasoning_tokens": 3},
            },
            {"cached_tokens": 8, "reasoning_tokens": 3},
        ),
        ({"prompt_cache_hit_tokens": 6}, {"cached_tokens": 6}),
        ({"cost": 0}, {"cost_usd": 0}),
        ({"cost": -1}, {}),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 2}}, {"cost_usd": 0.5}),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, {"cost_usd": 2.5}),
        ({"cost": 0.5, "is_byok": True}, {}),
    ],
)
async def test_usage_has_its_details_and_cost(model, reported, expected):
    model.add(whole(usage={**COUNTS, **reported}))
    assert (await ask(connect(model.url))).usage == Usage(**COUNTS, total_tokens=14, **expected)


async def test_usage_of_all_zeros_is_not_taken_for_a_free_call(model):
    model.add(Reply("hello", usage=(0, 0)))
    assert (await ask(connect(model.url))).usage is None


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("body", [b"", b'{"choices": [{"mess', b'{"choices": []}', b'{"a":' * 100_000])
async def test_a_reply_that_is_empty_or_unreadable_is_incomplete(model, body, stream):
    model.add(Raw(body))
    with pytest.raises(IncompleteReplyError):
        await ask(connect(model.url), stream=stream)


async def test_an_unreadable_event_is_never_skipped(model):
    model.add(Raw(sse(delta(content="a"), '{"choices": [{"delta', delta("stop", content="c"), "[DONE]")))
    with pytest.raises(IncompleteReplyError, match="not valid JSON"):
        await ask(connect(model.url), stream=True)


@pytest.mark.parametrize("body", [b"<!doctype html><title>Chat</title>", b'{"status": "up"}', b"OK"])
async def test_something_that_is_no_model_server_points_at_the_base_url(model, body):
    model.add(Raw(body))
    with pytest.raises(BadRequestError, match="Check the base URL"):
        await ask(connect(model.url))


@pytest.mark.parametrize(
    ("start", "more"), [(b"data: ", b"x"), (b"", b"data: " + b"x" * 1000 + b"\n"), (b'{"a":"', b"x")]
)
async def test_an_endless_line_event_or_document_is_refused(model, start, more):
    model.add(Raw(itertools.chain([start], itertools.repeat(more * (2**20 // len(more))))))
    with pytest.raises(IncompleteReplyError, match="over 32 MiB"):
        await ask(connect(model.url), stream=True)


async def test_a_server_that_holds_the_stream_open_after_done_is_not_waited_for(model):
    returned, gave_up = threading.Event(), threading.Event()

    def body():
        yield sse(delta(content="ok"), "[DONE]")
        if not returned.wait(10):
            gave_up.set()

    model.add(Raw(body()))
    assert (await ask(connect(model.url), stream=True)).text == "ok"
    assert not gave_up.is_set()
    returned.set()


async def test_each_entry_of_a_plain_reply_is_a_call_and_may_hold_an_object(model):
    entry = {"index": 0, "id": "a", "function": {"name": "add", "arguments": {"a": 1}}}
    model.add(whole({"tool_calls": [entry, entry]}))
    assert [each.arguments for each in (await ask(connect(model.url))).tool_calls] == [{"a": 1}] * 2
