"""Replies as real servers get them wrong, played over HTTP to a whole agent."""

import json
import threading
import time

import pytest

from minimal_agent import Agent, Message, Role, run_summaries, tool
from minimal_agent.llm import (
    AuthenticationError,
    BadRequestError,
    ContextOverflowError,
    IncompleteReplyError,
    LLMError,
    QuotaError,
    RateLimitError,
    ReplyTimeoutError,
    ServerError,
    StreamChunk,
)
from minimal_agent.testing import Call, Raw, Reply, sse

HELLO = [Message(role=Role.USER, content="Hello")]


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def part(arguments=None, name=None, **fields):
    """A chunk with one fragment of a tool call."""
    function = {
        key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None
    }
    return delta(tool_calls=[{**fields, "function": function}])


def usage(completion):
    return {"usage": {"prompt_tokens": 7, "completion_tokens": completion, "total_tokens": 7 + completion}}


def calling(*chunks, finish="tool_calls"):
    return Raw(sse(*chunks, delta(finish), "[DONE]"))


class Trial:
    """An agent with one tool, and what came of running it."""

    def __init__(self, model, workspace):
        self.model, self.workspace = model, workspace
        self.notes = []

    async def run(self, *replies, stream=True, **settings):
        @tool
        async def note(text: str = "default") -> str:
            """Keep a note."""
            self.notes.append(text)
            return "kept"

        self.model.add(*replies)
        self.agent = Agent(self.model.llm(**settings), [note], prompt="Help.", workspace_root=self.workspace)
        self.session = await self.agent.create_session()
        self.session.context.add(HELLO[0])
        self.items = []
        async for item in self.agent.run(self.session.context, stream=stream):
            self.items.append(item)

    def stored(self, role):
        messages = self.agent.session_manager.read_messages(self.session.session_id)
        return [message for message in messages if message.role == role]

    @property
    def answers(self):
        return [message.text for message in self.stored(Role.ASSISTANT)]

    @property
    def calls(self):
        return [call for message in self.stored(Role.ASSISTANT) for call in message.tool_calls or ()]


@pytest.fixture
def trial(model, workspace):
    return Trial(model, workspace)


@pytest.fixture
def silence():
    """A reply that says its chunks, and then nothing until the test is over."""
    over = threading.Event()

    def body(chunks):
        yield sse(*chunks)
        over.wait()

    yield lambda *chunks: Raw(body(chunks))
    over.set()


OPEN, A, B = '{"text":', '"a"}', '"b"}'
FRAGMENTS = {
    "no index: matched by id": (
        [part(OPEN, "note", id="1"), part(OPEN, "note", id="2"), part(A, id="1"), part(B, id="2")],
        ["a", "b"],
    ),
    "no index or id: continues the latest call": (
        [part(OPEN, "note", id="1"), part(A), part(OPEN, "note", id="2"), part(B)],
        ["a", "b"],
    ),
    "an index on the first fragment only": ([part(OPEN, "note", id="1", index=3), part(A)], ["a"]),
    "interleaved by index": (
        [
            part(OPEN, "note", id="1", index=1),
            part(OPEN, "note", id="2", index=5),
            part(B, index=5),
            part(A, index=1),
        ],
        ["a", "b"],
    ),
    "two calls with index 0": (
        [part(OPEN, "note", id="1", index=0), part(A, index=0), part(OPEN + B, "note", id="2", index=0)],
        ["a", "b"],
    ),
    "a fresh id on every fragment": (
        [part("", "note", id="1", index=0), part(OPEN, id="2", index=0), part(A, id="3", index=0)],
        ["a"],
    ),
    "a fresh id on every fragment and no index": ([part(OPEN, "note", id="1"), part(A, id="2")], ["a"]),
    "the name in every delta": (
        [part("", "note", id="1", index=0), part(OPEN, "note", index=0), part(A, "note", id="1", index=0)],
        ["a"],
    ),
    "the name in every delta, with braces in the text": (
        [part(OPEN + '"{a}', "note", index=0), part('{b}"}', "note", index=0)],
        ["{a}{b}"],
    ),
    "the name after the arguments began": ([part(OPEN, id="1", index=0), part(A, "note", index=0)], ["a"]),
    "the whole call said again at the end": (
        [part(OPEN, "note", id="1", index=0), part(A, index=0), part(OPEN + A, "note", id="1", index=0)],
        ["a"],
    ),
    "empty ids": (
        [part(OPEN + A, "note", id="", index=0), part(OPEN + B, "note", id="", index=1)],
        ["a", "b"],
    ),
    "empty ids and no index": ([part(OPEN + A, "note", id=""), part(OPEN + B, "note", id="")], ["a", "b"]),
    "duplicate ids": (
        [
            part(OPEN, "note", id="1", index=0),
            part(OPEN + B, "note", id="1", index=1),
            part(A, id="1", index=0),
        ],
        ["a", "b"],
    ),
    "empty arguments": ([part("", "note", id="1", index=0)], ["default"]),
    "absent arguments": ([part(None, "note", id="1", index=0)], ["default"]),
    "an empty fragment after the call": (
        [part(OPEN + A, "note", id="1", index=0), part("", "", index=1)],
        ["a"],
    ),
}


@pytest.mark.parametrize(("chunks", "notes"), FRAGMENTS.values(), ids=FRAGMENTS)
async def test_fragments_add_up_to_the_calls_that_were_meant(trial, chunks, notes):
    await trial.run(calling(*chunks), "Done")
    assert trial.notes == notes
    ids = [call.id for call in trial.calls]
    assert len(set(ids) - {""}) == len(notes)
    assert [result.tool_call_id for result in trial.stored(Role.TOOL)] == ids


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("given", ["", "call_0"])
async def test_an_id_that_comes_again_in_a_later_reply_is_made_unique(trial, given, stream):
    await trial.run(*[Reply(calls=[Call("note", "", id=given)] * 2)] * 2, "Done", stream=stream)
    assert len({call.id for call in trial.calls} - {""}) == 4
    assert [call.arguments for call in trial.calls] == [{}] * 4


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("arguments", ['{"text": "cut o', "[1]", "null"])
async def test_arguments_that_are_no_object_do_not_run_and_the_model_is_told(trial, model, arguments, stream):
    await trial.run(Call("note", arguments), "Sorry", stream=stream)
    assert trial.notes == []
    *_, asked, result = model.requests[1]["messages"]
    assert result["content"].startswith("invalid arguments:")
    assert isinstance(json.loads(asked["tool_calls"][0]["function"]["arguments"]), dict)


@pytest.mark.parametrize("stream", [False, True])
async def test_calls_run_although_the_finish_reason_is_stop(trial, stream):
    await trial.run(Reply(calls=[Call("note", {"text": "a"})], finish_reason="stop"), "Done", stream=stream)
    assert trial.notes == ["a"]


async def test_chunks_with_nothing_in_them_are_skipped_but_their_usage_is_read(trial):
    nothing = [
        {"choices": []},
        {"choices": None, "usage": None, "error": None},
        {"choices": [None]},
        {"choices": [{"index": None, "delta": None}]},
        {"prompt_filter_results": [{}]},
        delta(role="assistant", content=None, tool_calls=None, refusal=None, novel={"a": 1}),
        delta(tool_calls=[None, {"function": None}]),
        "null",
        "",
    ]
    body = (
        b": waiting\n\nretry: 5\n\n" + sse(delta(content="a"), *nothing) + b":\nevent: ping\ndata: ping\n\n"
    )
    await trial.run(Raw(body + sse({"choices": [], **usage(3)}, delta("stop", content="b"), "[DONE]")))
    assert trial.answers == ["ab"]
    assert trial.session.usage.total_tokens == 10


@pytest.mark.parametrize(
    "chunks",
    [
        [delta(content="a") | usage(1), delta(content="b") | usage(2), delta("stop") | usage(3)],
        [delta(content="ab"), delta("stop"), {"choices": [], **usage(3)}],
    ],
    ids=["on every chunk", "after the finish chunk"],
)
async def test_the_last_usage_is_counted_once(trial, chunks):
    await trial.run(Raw(sse(*chunks, "[DONE]")))
    total = trial.session.usage
    assert (total.prompt_tokens, total.completion_tokens, total.estimated) == (7, 3, False)


@pytest.mark.parametrize("stream", [False, True])
async def test_usage_that_never_comes_is_estimated_and_marked(trial, stream):
    await trial.run(Reply("word " * 100, usage=None), stream=stream)
    total = trial.session.usage
    assert total.estimated
    assert total.prompt_tokens > 0
    assert 50 < total.completion_tokens < 300


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"code": 429}, RateLimitError),
        (429, {"code": "rate_limit_exceeded", "type": "tokens"}, RateLimitError),
        (429, {"type": "insufficient_quota"}, QuotaError),
        (401, {"type": "authentication_error"}, AuthenticationError),
        (400, {"type": "invalid_request_error"}, BadRequestError),
        (400, {"code": "context_length_exceeded", "type": "invalid_request_error"}, ContextOverflowError),
        (529, {"type": "overloaded_error"}, ServerError),
        (500, {}, ServerError),
    ],
)
async def test_an_error_inside_a_200_is_the_same_as_by_status(model, status, error, kind):
    body = {"error": {"message": "The cause", **error}}
    plain = json.dumps(body).encode()
    model.add(Raw(plain, status=status), Raw(plain), Raw(sse(delta(content="a"), {"choices": [], **body})))
    llm = model.llm(max_retries=0)

    async def streamed():
        return [chunk async for chunk in llm.stream(HELLO)]

    for attempt in (lambda: llm.generate(HELLO), lambda: llm.generate(HELLO), streamed):
        with pytest.raises(LLMError, match="The cause") as caught:
            await attempt()
        assert type(caught.value) is kind


@pytest.mark.parametrize("cut", [False, True], ids=["closed", "dropped"])
async def test_a_stream_with_no_ending_is_voided_and_retried(trial, cut):
    partial = sse(delta(content="Half"), part(OPEN + A, "note", id="1", index=0))
    await trial.run(Raw(partial, cut=cut), "Whole")
    seen = ["void" if item.void else item.text for item in trial.items if isinstance(item, StreamChunk)]
    assert list(filter(None, seen)) == ["Half", "void", "Whole"]
    assert trial.answers == ["Whole"]
    assert trial.notes == []


async def test_a_stream_with_no_ending_is_not_stored_when_retries_run_out(trial):
    with pytest.raises(IncompleteReplyError):
        await trial.run(Raw(sse(delta(content="Half"))), max_retries=0)
    assert trial.items[-1].void
    assert trial.answers == []


@pytest.mark.parametrize(
    "reply",
    [
        Raw(sse(delta(content="Whole"), "[DONE]")),
        Raw(sse(delta(content="Whole"), delta("stop"))),
        Raw(sse(delta(content="Whole"), delta("stop")).rstrip()),
        Raw(sse(delta(content="Whole"), delta("stop")) + b'data: {"usa', cut=True),
    ],
    ids=["done", "finish reason", "finish reason with no line end", "finish reason, then dropped"],
)
async def test_either_ending_alone_is_complete(trial, reply):
    await trial.run(reply)
    assert trial.answers == ["Whole"]


async def test_a_silent_stream_times_out(trial, silence):
    with pytest.raises(ReplyTimeoutError, match="OPENAI_TIMEOUT"):
        await trial.run(silence(delta(content="Half")), timeout=0.3, max_retries=0)
    assert trial.answers == []


async def test_the_timeout_is_for_silence_and_not_for_the_whole_reply(trial):
    def slowly():
        for _ in range(15):
            yield sse(delta(content="."))
            time.sleep(0.1)
        yield sse("[DONE]")

    await trial.run(Raw(slowly()), timeout=1, max_retries=0)
    assert trial.answers == ["." * 15]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("finish", "status"), [("length", "truncated"), ("stop", "completed")])
async def test_a_reply_cut_by_the_output_limit_ends_the_run_as_truncated(trial, finish, status, stream):
    await trial.run(Reply("Half", finish_reason=finish), stream=stream)
    assert [run.status for run in run_summaries(trial.session.session_dir)] == [status]
    assert trial.answers == ["Half"]


async def test_a_call_cut_off_before_its_arguments_does_not_run_with_defaults(trial):
    await trial.run(calling(part("", "note", id="1", index=0), finish="length"))
    assert trial.notes == []


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
async def test_only_cr_and_lf_end_a_line(trial, end):
    text = "a\u2028b\u2029c\x85d"
    body = sse(json.dumps(delta("stop", content=text), ensure_ascii=False), "[DONE]").replace(b"\n", end)
    await trial.run(Raw([body[i : i + 1] for i in range(len(body))]))
    assert trial.answers == [text]
