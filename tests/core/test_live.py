import asyncio
import errno
import os
import resource
import signal

import pytest
from pydantic import BaseModel

from minimal_agent import (
    Agent,
    BaseTool,
    ConfigError,
    Context,
    MinimalAgentError,
    SessionHaltedError,
    ToolContext,
    run_summaries,
    tool,
)
from minimal_agent.audit import verify_session
from minimal_agent.bus import Delta, MessageAdded, SessionHalted
from minimal_agent.live import Idle, Snapshot
from minimal_agent.llm import BadRequestError, ImagePart, ImageUrl
from minimal_agent.session import Tasks, branch_tips, past_runs
from minimal_agent.testing import Reply, call
from tests.support import add, texts, until


class Gate:
    """A tool that waits to be let through."""

    def __init__(self):
        self.entered, self.open, self.origins = asyncio.Event(), asyncio.Event(), []

        @tool
        async def wait(ctx: ToolContext) -> str:
            self.origins.append(ctx.session.origin)
            self.entered.set()
            await self.open.wait()
            return "through"

        self.tool = wait


def said(live):
    return [text for text in texts(live.session.context.store) if text]


async def test_a_person_steers_the_turn_while_other_origins_and_notes_wait(scripted):
    gate = Gate()
    scripted.add(call("wait"), "first", call("wait"), "second")
    async with await Agent(scripted.llm(), [gate.tool]).attach() as live:
        await live.post("go")
        await gate.entered.wait()
        await live.post("a note", wake=False)
        await live.post("turn left")
        dropped = await live.post("never mind")
        await live.post("tests failed", origin="hook")
        assert [await live.cancel_message(dropped) for _ in range(2)] == [True, False]
        gate.open.set()
        assert (await live.idle()).text == "second"
    hook = "[hook message, not from the user]\ntests failed"
    assert said(live) == ["go", "through", "turn left", "first", "a note", hook, "through", "second"]
    assert gate.origins == ["user", "hook"]


async def test_cancelling_the_turn_keeps_the_queue_and_the_session(scripted):
    gate = Gate()
    scripted.add(call("wait"), "next")
    async with await Agent(scripted.llm(), [gate.tool]).attach() as live:
        await live.post("go")
        await gate.entered.wait()
        await live.post("instead", id="once")
        await live.post("instead", id="once")
        assert await live.cancel()
        await live.idle()
        assert not await live.cancel()
    assert said(live)[-2:] == ["instead", "next"]
    assert [run.status for run in run_summaries(live.session)] == ["cancelled", "completed"]


async def test_a_subscriber_resumes_from_its_cursor_and_a_stranger_gets_a_snapshot(scripted):
    scripted.add("one two three")
    async with await Agent(scripted.llm()).attach() as live:
        cursor, seen = live.cursor, []
        await live.post("go")
        while not seen or not isinstance(seen[-1], Idle):
            cursor, event = await anext(live.subscribe(cursor))
            seen.append(event)
        assert "".join(each.chunk.text for each in seen if isinstance(each, Delta)) == "one two three"
        assert [each.message.text for each in seen if isinstance(each, MessageAdded)] == [
            "go",
            "one two three",
        ]
        for stale in (None, "other-3", "nonsense"):
            _, first = await anext(live.subscribe(stale))
            assert isinstance(first, Snapshot) and texts(first.messages) == ["go", "one two three"]


@pytest.mark.parametrize("in_child", [False, True])
async def test_a_question_outlives_a_restart_and_its_call_runs_once(scripted, in_child):
    paid = []
    pay = tool(name="pay", needs_permission=True)(lambda: paid.append(1))
    if in_child:
        scripted.add(call("spawn_agents", agents=[{"task": "child"}]))
    scripted.add(
        call("pay"), call("ask_user", question="Tip?", choices=["some", "none"]), *["Paid."] * (1 + in_child)
    )

    async def restarted(session_id=None):
        return await Agent(scripted.llm(), [pay], plugins=["subagents", "ask_user"]).attach(session_id)

    async with await restarted() as live:
        await live.post("go")
        await until(lambda: live.questions)
        [permission] = live.questions
    assert bool(permission.agent_id) == in_child
    async with await restarted(live.session_id) as live:
        with pytest.raises(ConfigError, match="yes, "):
            await live.answer(permission.id, "perhaps")
        assert [await live.answer(permission.id, "yes") for _ in range(2)] == [True, False]
        await until(lambda: live.questions and live.questions[0].kind == "question")
        [question] = live.questions
    async with await restarted(live.session_id) as live:
        assert await live.answer(question.id, "1")
        assert (await live.idle()).text == "Paid."
    assert paid == [1]
    assert "some" in texts(scripted.requests[2 + in_child].messages)
    assert verify_session(live.session).problems == []


async def test_with_nobody_attached_the_model_is_told_and_a_question_is_refused_at_once(scripted):
    scripted.add(call("ask_user", question="Well?"), lambda request: request.messages[-1].text)
    result = await Agent(scripted.llm(), plugins=["ask_user"]).ask("go")
    assert "nobody is here" in result.text and "Don't ask questions" in scripted.requests[0].messages[0].text
    assert not scripted.requests[0].tools


async def test_what_the_context_redacts_is_not_queued_either(scripted):
    class Redacting(Context):
        def add(self, msg):
            super().add(msg.model_copy(update={"content": msg.text.replace("hunter2", "***")}))

    scripted.add(call("ask_user", question="Password?"), "ok")
    async with await Agent(scripted.llm(), context_cls=Redacting, plugins=["ask_user"]).attach() as live:
        await live.post("it is hunter2")
        await until(lambda: live.questions)
        await live.answer(live.questions[0].id, "still hunter2")
        await live.idle()
    assert not [
        path
        for path in live.session.session_dir.rglob("*")
        if path.is_file() and b"hunter2" in path.read_bytes()
    ]


async def test_a_failed_turn_is_reported_and_the_next_one_runs(scripted):
    def refuse(request):
        raise BadRequestError("No.")

    scripted.add(refuse, "fine")
    async with await Agent(scripted.llm()).attach() as live:
        await live.post("one")
        with pytest.raises(BadRequestError):
            await live.idle()
        await live.post("two")
        assert (await live.idle()).text == "fine"


async def test_rewind_leaves_a_branch_that_can_be_checked_out_or_forked(scripted):
    scripted.add("a", call("add", a=1, b=1), "b", "c", "d")
    agent = Agent(scripted.llm(), [add])
    async with await agent.attach() as live:
        for text in ("one", "two"):
            await live.post(text)
            await live.idle()
        await live.rewind(to_run=2)
        await live.post("three")
        await live.idle()
        history, manager = live.session.history, agent.session_manager
        assert said(live) == texts(manager.read_messages(live.session_id)) == ["one", "a", "three", "c"]
        assert [(run.prompt, run.live) for run in past_runs(history)] == [
            ("one", True),
            ("two", False),
            ("three", True),
        ]
        fork = manager.fork_session(live.session.view)
        async with history.exclusive():
            history.rewind(branch_tips(history)[0])
        assert said(live) == ["one", "a", "two", "2", "b"] and live.session.usage.total_tokens == 60
    await agent.ask("four", session=fork)
    assert texts(manager.read_messages(fork)) == ["one", "a", "three", "c", "four", "d"]
    assert (manager.read_meta(fork).usage.total_tokens, manager.read_meta(fork).forked_from) == (
        15,
        live.session_id,
    )
    assert [run.prompt for run in past_runs(manager.open_session(fork).history)] == ["one", "three", "four"]
    assert verify_session(live.session).problems == verify_session(manager.records(fork)).problems == []


async def test_rewind_waits_for_writing_tasks_to_a_fixpoint_or_changes_nothing(scripted):
    scripted.add("a")
    agent, done, release = Agent(scripted.llm()), [], asyncio.Event()
    session = await agent.create_session()
    await agent.ask("one", session=session)
    tasks = await session.provide(Tasks)

    async def chain(more):
        await release.wait()
        await asyncio.sleep(0.01)
        done.append(more)
        if more:
            tasks.spawn(chain(more - 1), name="chain")

    tasks.spawn(chain(2), name="chain")
    timer = tasks.spawn(asyncio.sleep(99), name="timer", writes=False)
    with pytest.raises(MinimalAgentError, match="Nothing was changed: chain"):
        async with session.history.exclusive(timeout=0.02):
            pass
    release.set()
    async with session.history.exclusive():
        assert done == [2, 1, 0]
    await session.aclose()
    assert timer.cancelled()


async def test_a_full_disk_halts_one_session_which_resumes_whole(scripted):
    agent, halts = Agent(scripted.llm()), []
    scripted.add("x" * 200_000, "elsewhere", "short")
    live = await agent.attach()
    live.session.context.events.listen(lambda event: isinstance(event, SessionHalted) and halts.append(event))
    before = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, before[0][1]))
    try:
        await live.post("go")
        with pytest.raises(SessionHaltedError, match=os.strerror(errno.EFBIG)):
            await live.idle()
        with pytest.raises(SessionHaltedError):
            await live.post("more")
        assert (await agent.ask("other")).text == "elsewhere"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before[0])
        signal.signal(signal.SIGXFSZ, before[1])
    await live.aclose()
    async with await agent.attach(live.session_id) as again:
        await again.idle()
    assert (said(again), len(halts)) == (["go", "short"], 1)
    assert verify_session(again.session).problems == []


async def test_a_snapshot_gives_the_same_totals_as_the_records_that_it_sums(scripted):
    scripted.add(*[call("add", a=n, b=1) for n in range(110)], "done", "more")
    agent = Agent(scripted.llm(), [add], max_turns=200)
    first = await agent.ask("go")
    await agent.ask("again", session=first.session_id)
    journal = agent.session_manager.base_dir / first.session_id / "journal.jsonl"
    with_it = (await agent.load_session(first.session_id)).usage
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(b"\n" if b'"snapshot"' in line else line for line in lines))
    assert sum(b'"snapshot"' in line for line in lines) == 1
    assert with_it == (await agent.load_session(first.session_id)).usage and with_it.total_tokens == 112 * 15


async def test_an_image_from_a_batch_survives_a_restart_before_the_batch_ends(model):
    class Nothing(BaseModel):
        """Take a photo."""

    class Photo(BaseTool[Nothing, str]):
        name, input_schema = "photo", Nothing

        async def invoke(self, args, ctx):
            return "Taken."

        def render_parts_for_assistant(self, out):
            return [ImagePart(image_url=ImageUrl(url="data:image/png;base64,AAAA"))]

    @tool(needs_permission=True)
    def send() -> str:
        return "Sent."

    model.add(Reply(calls=[call("photo"), call("send")]), "A cat.")
    agent = Agent(model.llm(), [Photo(), send])
    async with await agent.attach() as live:
        await live.post("Look.")
        await until(lambda: live.questions)
        (question,) = live.questions
    async with await agent.attach(live.session_id) as live:
        await live.answer(question.id, "yes")
        await live.idle()
    assert model.requests[-1]["messages"][-1]["content"][0]["image_url"]["url"].endswith("AAAA")
