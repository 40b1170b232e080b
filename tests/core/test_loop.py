import asyncio
import threading

import pytest

from minimal_agent import Agent, ConfigError, Context, Role, run_summaries, tool
from minimal_agent.llm import AuthenticationError, StreamChunk
from minimal_agent.testing import Call, Raw, Reply, call
from tests.support import add, drain, results, stalled, texts, until, user


@pytest.mark.parametrize("stream", [False, True])
async def test_a_run_yields_each_message_and_reports_usage(model, stream):
    model.add(call("add", a=1, b=2), "It is three.")
    agent, usages = Agent(model.llm(), [add]), []
    session = await agent.create_session()
    items = await drain(agent, session.context, "1+2?", stream=stream, on_usage=usages.append)
    messages = [item for item in items if not isinstance(item, StreamChunk)]
    assert [(m.role, m.text) for m in messages] == [
        ("assistant", ""),
        ("tool", "3"),
        ("assistant", "It is three."),
    ]
    assert "".join(i.text for i in items if isinstance(i, StreamChunk)) == ("It is three." if stream else "")
    assert [usage.total_tokens for usage in usages] == [15, 15]
    assert session.usage.total_tokens == 30
    assert session.context.store.messages[1:] == messages


async def test_each_request_extends_the_last(model):
    model.add(*[call("add", a=n, b=1) for n in range(3)], "done")
    await Agent(model.llm(), [add]).ask("count")
    for before, after in zip(model.bodies, model.bodies[1:], strict=False):
        assert after.startswith(before.removesuffix(b"]}"))


async def test_the_turn_limit_ends_a_run_and_names_itself(model):
    model.add(call("add", a=1, b=1), call("add", a=1, b=1))
    result = await Agent(model.llm(), [add], max_turns=2).ask("go")
    assert (result.status, result.reason) == ("max_turns", "Stopped after 2 turns (max_turns = 2).")


async def test_calls_past_the_limit_of_one_reply_are_not_run(model):
    model.add(Reply(calls=[Call("add", {"a": n, "b": 0}) for n in range(52)]), "ok")
    await Agent(model.llm(), [add]).ask("go")
    sent = results(model.requests[1])
    assert sent[:50] == [str(n) for n in range(50)]
    assert all("max_tool_calls" in text for text in sent[50:]) and len(sent) == 52


async def test_read_only_calls_overlap_and_keep_their_order(model):
    second_done = asyncio.Event()

    @tool(read_only=True)
    async def look(first: bool) -> str:
        if first:
            await second_done.wait()
        second_done.set()
        return f"first={first}"

    model.add(Reply(calls=[Call("look", {"first": True}), Call("look", {"first": False})]), "ok")
    agent, context = Agent(model.llm(), [look]), Context()
    items = await drain(agent, context, "go")
    assert texts(items[1:3]) == texts(context.store.messages[2:4]) == ["first=True", "first=False"]


async def test_other_calls_run_one_after_another(model):
    order = []

    @tool
    async def write(n: int) -> None:
        order.append(n)
        await asyncio.sleep(0.01 if n == 1 else 0)
        order.append(n)

    model.add(Reply(calls=[Call("write", {"n": 1}), Call("write", {"n": 2})]), "ok")
    await Agent(model.llm(), [write]).ask("go")
    assert order == [1, 1, 2, 2]


@pytest.mark.parametrize("reload", [False, True])
async def test_a_cancel_in_a_batch_keeps_finished_results_and_marks_the_rest(model, reload):
    waiting = asyncio.Event()

    @tool
    async def work(hang: bool) -> str:
        if hang:
            waiting.set()
            await asyncio.Event().wait()
        return "finished"

    model.add(Reply(calls=[Call("work", {"hang": hang}) for hang in (False, True, False)]), "next")
    agent = Agent(model.llm(), [work])
    session = await agent.create_session()
    task = asyncio.create_task(drain(agent, session.context, "go"))
    await waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    session = await agent.load_session(session.session_id) if reload else session
    await drain(agent, session.context, "again")
    first, second, third = results(model.requests[1])
    assert first == "finished" and "outcome unknown" in second and "not run" in third
    assert [run.status for run in run_summaries(session.session_dir)] == ["cancelled", "completed"]


async def test_a_tool_that_swallows_the_cancellation_does_not_keep_the_run_going(model):
    waiting = asyncio.Event()

    @tool
    async def stubborn() -> str:
        waiting.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return "carried on"

    model.add(call("stubborn"))
    task = asyncio.create_task(Agent(model.llm(), [stubborn]).ask("go"))
    await waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(model.bodies) == 1


async def test_a_cancel_in_a_stream_keeps_the_partial_text(model):
    from minimal_agent import session_runs

    model.add(stalled("Half a"))
    agent, seen = Agent(model.llm()), []
    session = await agent.create_session()
    session.context.add(user("go"))

    async def read():
        async for item in agent.run(session.context, stream=True):
            seen.append(item)

    task = asyncio.create_task(read())
    await until(lambda: seen)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert texts(agent.session_manager.read_messages(session.session_id)) == ["go", "Half a"]
    [run] = session_runs(session.session_dir)
    assert (run.status, run.calls[0].response, run.calls[0].errors) == ("cancelled", None, ["cancelled"])
    assert session.usage.estimated


@pytest.mark.parametrize("how", ["same handle", "kept iterator", "reloaded"])
async def test_after_a_break_the_next_run_closes_the_old_one(model, how):
    ran = []

    @tool
    def act() -> None:
        ran.append(1)

    model.add(call("act"), "fine")
    agent = Agent(model.llm(), [act])
    session = await agent.create_session()
    session.context.add(user("go"))
    iterator = agent.run(session.context)
    async for _ in iterator:
        break
    if how != "kept iterator":
        del iterator
    if how == "reloaded":
        session = await agent.load_session(session.session_id)
    assert texts(await drain(agent, session.context, "never mind")) == ["fine"]
    assert not ran and "not run" in results(model.requests[1])[0]
    assert [run.status for run in run_summaries(session.session_dir)] == ["abandoned", "completed"]


def test_a_program_that_breaks_and_ends_leaves_a_closed_record_and_can_run_again(model, capfd):
    model.add(call("add", a=1, b=1), "again")
    agent = Agent(model.llm(), [add])

    async def first():
        session = await agent.create_session()
        session.context.add(user("go"))
        async for _ in agent.run(session.context):
            break
        return session

    session = asyncio.run(first())
    assert [run.status for run in run_summaries(session.session_dir)] == ["abandoned"]
    assert asyncio.run(agent.ask("more", session=session)).text == "again"
    assert capfd.readouterr().err == ""


async def test_a_failed_call_raises_and_loses_nothing(model):
    model.add(Raw(b'{"error": {"message": "bad key"}}', status=401), "hello")
    agent = Agent(model.llm())
    session = await agent.create_session()
    with pytest.raises(AuthenticationError):
        await agent.ask("hi", session=session)
    assert (await agent.ask(None, session=session.session_id)).text == "hello"
    assert [run.status for run in run_summaries(session.session_dir)] == ["error", "completed"]


async def test_an_empty_conversation_is_refused_before_any_call(model):
    with pytest.raises(ConfigError, match="nothing to send"):
        await drain(Agent(model.llm()), Context(behavior_prompt="Be kind."))
    with pytest.raises(ConfigError, match="empty"):
        await Agent(model.llm()).ask("  ")


async def test_a_plain_function_runs_off_the_event_loop_with_its_documented_arguments(model):
    @tool
    def where(json: str, count: int = 2) -> dict:
        """Say where this runs.

        Args:
            json: Any text,
                over two lines.
        """
        return {"main": threading.current_thread() is threading.main_thread(), "got": json * count}

    model.add(call("where", json="é"), call("where", nope=1), "ok")
    await Agent(model.llm(), [where]).ask("go")
    offered = model.requests[0]["tools"][0]["function"]
    assert offered["description"] == "Say where this runs."
    assert offered["parameters"]["properties"]["json"]["description"] == "Any text, over two lines."
    good, bad = results(model.requests[2])
    assert good == '{"main": false, "got": "éé"}'
    assert bad.startswith("invalid arguments: ") and "json: Field required" in bad
    assert where("a", 1)["got"] == "a"


async def test_many_sessions_of_one_agent_run_side_by_side(model):
    model.add(*[lambda request: request["messages"][-1]["content"].split("\n")[0]] * 20)
    agent = Agent(model.llm(), prompt="Echo.")
    answers = await asyncio.gather(*(agent.ask(f"n{n}") for n in range(20)))
    assert [answer.text for answer in answers] == [f"n{n}" for n in range(20)]
    assert all(
        m.role is Role.USER for a in answers for m in agent.session_manager.read_messages(a.session_id)[:1]
    )
    assert len({answer.session_id for answer in answers}) == 20


async def test_odd_exceptions_of_a_tool_are_results(model):
    @tool
    def empty():
        return next(iter([]))

    @tool
    async def gave_up():
        task = asyncio.create_task(asyncio.sleep(9))
        task.cancel()
        await task

    model.add(Reply(calls=[Call("empty"), Call("gave_up")]), "ok")
    assert (await Agent(model.llm(), [empty, gave_up]).ask("go")).status == "completed"
    assert results(model.requests[1]) == [
        "tool error: RuntimeError: StopIteration",
        "tool error: CancelledError: ",
    ]


async def test_a_cancelled_threads_write_lands_before_the_next_one(model):
    started, release, landed = threading.Event(), threading.Event(), []

    @tool
    def write(n: int):
        started.set()
        if n == 1:
            release.wait()
        landed.append(n)

    def second(request):
        threading.Timer(0.2, release.set).start()
        return call("write", n=2)

    model.add(call("write", n=1), second, "ok")
    agent = Agent(model.llm(), [write])
    session = await agent.create_session()
    task = asyncio.create_task(agent.ask("go", session=session))
    await until(started.is_set)
    task.cancel()
    await asyncio.wait([task])
    await agent.ask("again", session=session)
    assert landed == [1, 2]


async def test_a_filtered_reply_is_not_complete_and_a_finished_session_has_nothing_to_resume(model):
    model.add(Reply("half", finish_reason="content_filter"), "whole")
    agent = Agent(model.llm())
    first = await agent.ask("go")
    assert first.status == "truncated" and "content filter" in first.reason
    await agent.ask("again", session=first.session_id)
    with pytest.raises(ConfigError, match="nothing left to do"):
        await agent.ask(None, session=first.session_id)
