import asyncio
import re
from contextlib import aclosing

import pytest

from minimal_agent import (
    Agent,
    SessionManager,
    ToolContext,
    find_agent_scope,
    reconstruct_call,
    run_summaries,
    session_runs,
    single_run,
)
from minimal_agent.audit import (
    CallRecordNotFoundError,
    read_agent_meta,
    read_call_records,
    read_events,
    read_run_records,
)
from minimal_agent.testing import call
from tests.guide.support import Delegate, Guarded, Weigh, WeighInput, converse, files
from tests.support import results, texts, user

DELEGATE = call("delegate", parcel="crate")


@pytest.fixture
async def folder(model):
    """A session whose sub-agent has a sub-agent."""
    middle = Agent(model.llm(), [Delegate(Agent(model.llm(), []))])
    replies = DELEGATE, call("delegate", parcel="lid"), "bottom", "middle", "top"
    return (await converse(model, *replies, tools=[Delegate(middle)], prompt="You lead.")).session_dir


def test_a_run_is_listed_and_expands_to_its_calls(folder):
    (summary,) = run_summaries(folder)
    assert (summary.model, summary.backend, summary.status, summary.calls) == (
        "scripted",
        "localhost",
        "completed",
        2,
    )
    run = single_run(folder, summary.run_id)
    assert session_runs(folder) == [run]
    assert run.system_prompt.startswith("You lead.")
    assert [each["name"] for each in run.tools] == ["delegate"]
    first, last = run.calls
    assert (last.call_id, last.response.content, last.usage["total_tokens"]) == (
        f"{run.run_id}:c2",
        "top",
        15,
    )
    assert 0 <= last.latency_ms <= run.duration_ms
    (execution,), (child,) = first.tool_executions, first.spawned_agents
    assert (execution.name, execution.status, execution.children) == ("delegate", "ok", [child.agent_id])
    assert (child.spawned_by, child.task, child.status) == ("delegate", "crate", "completed")
    assert (child.tool_call_id, child.usage["total_tokens"]) == (execution.tool_call_id, 45)


def test_a_call_is_rebuilt_at_any_depth(folder, model):
    scope = folder
    for index in range(3):
        view = session_runs(scope)[0].calls[0]
        rebuilt = reconstruct_call(scope, view.call_id)
        assert (rebuilt.verified, rebuilt.body) == (True, model.bodies[index])
        assert re.fullmatch("sha256:[0-9a-f]{64}", rebuilt.recorded_sha256)
        assert rebuilt.recorded_sha256 == rebuilt.computed_sha256
        scope = view.spawned_agents and find_agent_scope(folder, view.spawned_agents[0].agent_id)
    assert texts(rebuilt.messages) == ["You assist.", "lid"]


def test_unknown_ids_give_none_or_a_named_error(folder):
    assert (single_run(folder, "r-0"), find_agent_scope(folder, "a-0"), read_agent_meta(folder)) == (
        None,
    ) * 3
    with pytest.raises(CallRecordNotFoundError):
        reconstruct_call(folder, "r-0:c1")


def test_the_raw_readers_give_the_documented_records(folder):
    (run,) = read_run_records(folder)
    assert run.keys() >= {
        "run_id",
        "ts_start",
        "ts_end",
        "model",
        "backend",
        "status",
        "calls",
        "duration_ms",
    }
    assert [each["call_id"] for each in read_call_records(folder)] == [
        f"{run['run_id']}:c{n}" for n in (1, 2)
    ]
    (child,) = (folder / "agents").iterdir()
    meta = read_agent_meta(child)
    assert (meta["agent_id"], meta["model"], meta["status"]) == (child.name, "scripted", "completed")
    assert meta["parent"] == {
        "session_id": folder.name,
        "run_id": run["run_id"],
        "call_id": f"{run['run_id']}:c1",
        "tool_call_id": "call_1_0",
    }
    assert {"messages.jsonl", "events.jsonl", "calls.jsonl", "agent.json"} <= files(child).keys()
    assert not (child / "blobs").exists()


def test_the_timeline_has_each_event_with_its_payload(folder):
    SessionManager().load_session(folder.name, model="scripted", backend="localhost")
    payloads = {
        "session.created": "",
        "run.start": "model backend store_len",
        "call.request": "store_len assembled_sha256",
        "call.response": "latency_ms usage tool_calls",
        "tool.start": "tool_call_id name",
        "agent.spawn": "agent_id spawned_by task tool_call_id",
        "agent.end": "agent_id status duration_ms usage",
        "tool.end": "tool_call_id name status duration_ms children",
        "run.end": "status calls duration_ms",
        "session.loaded": "message_count healed",
    }
    events = [each for each in read_events(folder) if each["type"] in payloads]
    assert list(dict.fromkeys(each["type"] for each in events)) == list(payloads)
    for event in events:
        assert event.keys() >= {"v", "ts", "run_id", "call_id"}
        assert event["payload"].keys() >= set(payloads[event["type"]].split())


def test_usage_rolls_up_and_conversations_stay_apart(folder):
    assert SessionManager().read_meta(folder.name).usage.total_tokens == 75
    assert texts(SessionManager().read_messages(folder.name)) == ["begin", "", "middle", "top"]


def test_an_edited_transcript_fails_verification(folder):
    path = folder / "messages.jsonl"
    path.write_bytes(path.read_bytes().replace(b"middle", b"muddle"))
    assert [each.input.verified for each in session_runs(folder)[0].calls] == [True, False]


class Failing(Delegate):
    async def work(self, context, task):
        raise RuntimeError("dropped")


class Leaving(Delegate):
    async def work(self, context, task):
        context.add(user(task))
        async for _ in self.agent.run(context):
            break
        return "left"


@pytest.mark.parametrize(
    ("kind", "replies", "status"),
    [
        (Delegate, ["done"], "completed"),
        (Delegate, [call("weigh", parcel="a")], "max_turns"),
        (Failing, [], "error"),
        (Leaving, [call("weigh", parcel="a")], "abandoned"),
    ],
)
async def test_a_child_scope_ends_with_a_truthful_status(model, kind, replies, status):
    tool = kind(Agent(model.llm(), [Weigh()], max_turns=1))
    session = await converse(model, DELEGATE, *replies, "ok", tools=[tool])
    (child,) = session_runs(session)[0].calls[0].spawned_agents
    assert child.status == read_agent_meta(find_agent_scope(session, child.agent_id))["status"] == status
    assert session.usage.total_tokens == 15 * len(model.bodies)


async def test_a_child_is_cancelled_with_its_parent(model):
    started = asyncio.Event()

    class Stuck(Weigh):
        async def invoke(self, args, ctx):
            started.set()
            await asyncio.Event().wait()

    model.add(DELEGATE, call("weigh", parcel="a"))
    agent = Agent(model.llm(), [Delegate(Agent(model.llm(), [Stuck()]))])
    session = await agent.create_session()
    task = asyncio.create_task(agent.ask("go", session=session))
    await started.wait()
    assert run_summaries(session)[0].status == "running"
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    (run,) = session_runs(session)
    assert (run.status, run.calls[0].spawned_agents[0].status) == ("cancelled", "cancelled")


@pytest.mark.parametrize(("verdict", "start"), [(True, "1 kg"), (False, "permission denied:")])
async def test_the_parents_callback_decides_for_a_child(model, verdict, start):
    replies = DELEGATE, call("guarded", parcel="a"), "child", "parent"
    tool = Delegate(Agent(model.llm(), [Guarded()]))
    await converse(model, *replies, tools=[tool], run={"permission_callback": lambda *_: verdict})
    assert results(model.requests[2])[0].startswith(start)


async def test_a_spawning_tool_runs_unrecorded_under_a_bare_context(model, workspace):
    model.add("alone")
    assert await Delegate(Agent(model.llm(), [])).invoke(WeighInput(parcel="a"), ToolContext()) == "alone"
    assert files(workspace) == {}


async def test_a_run_that_is_left_is_abandoned(model):
    model.add(call("weigh", parcel="a"))
    agent = Agent(model.llm(), [Weigh()])
    session = await agent.create_session()
    session.context.add(user("go"))
    async with aclosing(agent.run(session.context)) as run:
        await anext(run)
    assert [each.status for each in run_summaries(session.session_dir)] == ["abandoned"]
