"""A power cut keeps any start of what each state file gained since its last sync."""

import asyncio
import os
import random
import shutil
from itertools import product

import pytest

from minimal_agent import Agent, SessionManager, tool
from minimal_agent._storage.log import JOURNAL, MESSAGES, Log
from minimal_agent.audit import read_call_records, reconstruct_call, verify_session
from minimal_agent.testing import Call, ModelServer, Reply, call
from minimal_agent_plugins.store.files import FileLease
from tests.faults.campaign.checks import check_after_kill, check_at_end
from tests.faults.campaign.model import KINDS, reply
from tests.faults.campaign.trigger import Trigger
from tests.faults.campaign.worker import work
from tests.support import add, read_lines, texts, until, user

CUTS = int(os.environ.get("CAMPAIGN_CUTS", "12"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def restore(folder, files):
    shutil.rmtree(folder)
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def line_cuts(data, synced, rng):
    """A length for each count of whole lines: at the line's end, short of its newline, or within the next."""
    ends = [synced, *(at + 1 for at in range(synced, len(data)) if data[at] == 10)]
    return [
        rng.choice([end, max(synced, end - 1), rng.randint(end, max(end, following - 2))])
        for end, following in zip(ends, [*ends[1:], len(data)], strict=True)
    ]


@pytest.fixture
def barriers(workspace, monkeypatch):
    """Every file as it was just before each sync, and how much of each state file was safe by then."""
    found, synced, sync = [], {}, FileLease.sync

    def watched(lease, streams):
        found.append((contents(workspace.parent), dict(synced)))
        sync(lease, streams)
        synced.update({path: path.stat().st_size for path in (lease._folder / name for name in streams)})

    monkeypatch.setattr(FileLease, "sync", watched)
    return found


@pytest.mark.timeout(120 + CUTS // 10)
@pytest.mark.parametrize("kind", KINDS)
def test_any_mix_of_cuts_past_the_last_barrier_recovers(kind, workspace, barriers, monkeypatch):
    rng, plan, root = random.Random(1), [(kind, True), ("talk", True)], workspace.parent
    (root / "world.jsonl").touch()
    with ModelServer(reply) as server:
        asyncio.run(work(server.llm(), plan, Trigger(), ["subagents"]))
        cases = []
        for files, synced in barriers.copy():
            state = [path for path in files if path.name in (MESSAGES, JOURNAL)]
            lengths = [line_cuts(files[path], synced.get(path, 0), rng) for path in state]
            mixes = [dict(zip(state, mix, strict=True)) for mix in product(*lengths)]
            cases += [(files, mix) for mix in rng.sample(mixes, min(len(mixes), 40))]
        monkeypatch.setattr(FileLease, "sync", lambda lease, streams: None)
        for files, cuts in (cases := rng.sample(cases, min(len(cases), CUTS))):
            restore(root, files | {path: files[path][:length] for path, length in cuts.items()})
            os.chdir(workspace)
            try:
                asyncio.run(work(server.llm(), plan, Trigger(), ["subagents"]))
                # A sub-agent whose answer its parent kept is not taken up again, and may lack its end.
                answered = any(b"[Sub-agent" in files[path][:length] for path, length in cuts.items())
                check_at_end(plan, MESSAGES if answered else f"**/{MESSAGES}")
                # The audit is not synced, so it may tell of messages that the cut took.
                if all(len(files[path]) == cut for path, cut in cuts.items() if path.name == MESSAGES):
                    check_after_kill()
            except Exception as error:
                error.add_note(str({"/".join(p.parts[-2:]): files[p][n:] for p, n in cuts.items()}))
                raise
    print(len(cases), "cuts recovered")


@pytest.mark.parametrize("stream", [MESSAGES, JOURNAL])
async def test_a_cut_at_any_byte_reads_as_the_whole_lines_before_it(scripted, stream):
    scripted.add(call("add", a=1, b=2), "Drei, naïve \u2028 三.")
    session_id = (await Agent(scripted.llm(), [add]).ask("go")).session_id
    records = SessionManager().records(session_id)
    path, whole = records.directory / stream, Log.read(records)
    data = path.read_bytes()
    for length in reversed(range(len(data))):
        os.truncate(path, length)
        log, kept = Log.read(records), data[: length + 1].count(b"\n")
        assert log.damage == []
        if stream == MESSAGES:
            assert log.live == whole.live[:kept]
        else:
            assert (log.live, log.records) == (whole.live, whole.records[:kept])


AUDIT = ("calls.jsonl", "events.jsonl", "pieces.jsonl", "runs.jsonl")


@pytest.mark.parametrize(
    "lost", [AUDIT, AUDIT[:1], AUDIT[:2], AUDIT[:3], AUDIT[2:3], AUDIT[3:]], ids="+".join
)
async def test_a_cut_audit_is_reported_and_later_calls_verify(scripted, lost):
    scripted.add("one", "two", "three")
    agent = Agent(scripted.llm())
    session_id = (await agent.ask("first")).session_id
    folder = SessionManager().records(session_id).directory
    before = {name: (folder / name).stat().st_size for name in lost}
    await agent.ask("second", session=session_id)
    for name, size in before.items():
        os.truncate(folder / name, size + 5)
    assert not verify_session(folder).ok
    folder = shutil.copytree(folder, f"after/{session_id}")  # of which this process remembers nothing
    agent = Agent(scripted.llm(), session_manager=SessionManager(base_dir="after"))
    session = await agent.load_session(session_id)
    await agent.ask("third", session=session)
    assert texts(session.context.store) == ["first", "one", "second", "two", "third", "three"]
    assert reconstruct_call(folder, read_call_records(folder)[-1]["call_id"]).verified
    # The third call sends the lost pieces again, and so stores them.
    assert verify_session(folder).ok == (lost == ("pieces.jsonl",))


def keep_lines(path, count):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]))


async def one_turn(agent, session_id=None, text=None):
    async with await agent.attach(session_id) as live:
        if text:
            await live.post(text)
        await live.idle()
    return live.session


@pytest.mark.parametrize("kept", [0, 1])
async def test_a_turn_whose_end_outlived_its_messages_is_taken_again(scripted, kept):
    scripted.add("lost", "again")
    agent = Agent(scripted.llm())
    session = await one_turn(agent, text="go")
    keep_lines(session.session_dir / MESSAGES, kept)
    assert texts((await one_turn(agent, session.session_id)).context.store) == ["go", "again"]


async def test_a_turn_with_an_effect_is_not_taken_again_when_its_messages_are_deleted(scripted):
    scripted.add(call("pay"), "Paid.")
    agent = Agent(scripted.llm(), [tool(name="pay")(lambda: "paid")])
    session = await one_turn(agent, text="go")
    keep_lines(session.session_dir / MESSAGES, 0)
    assert texts((await one_turn(agent, session.session_id)).context.store) == []


async def test_a_reply_that_outlived_its_runs_opening_record_has_its_calls_run(scripted):
    scripted.add(call("add", a=1, b=2), "lost", "again")
    agent = Agent(scripted.llm(), [add])
    session = await one_turn(agent, text="go")
    keep_lines(session.session_dir / MESSAGES, 2)
    keep_lines(session.session_dir / JOURNAL, 2)
    assert texts((await one_turn(agent, session.session_id)).context.store) == ["go", "", "3", "again"]


async def test_a_new_call_does_not_inherit_the_result_of_a_lost_one_with_its_id(scripted):
    @tool(read_only=True)
    async def echo(text: str) -> str:
        await asyncio.sleep(0.02 * (text == "slow"))
        return text

    def both(second):
        return Reply(calls=[Call("echo", {"text": "slow"}, "c0"), Call("echo", {"text": second}, "c1")])

    scripted.add(both("old"), "lost", both("new"), "again")
    agent = Agent(scripted.llm(), [echo])
    session = await one_turn(agent, text="go")
    keep_lines(session.session_dir / MESSAGES, 1)
    assert texts((await one_turn(agent, session.session_id)).context.store)[2:] == ["slow", "new", "again"]


async def test_the_first_barrier_after_a_restart_covers_what_the_dead_process_wrote(scripted, barriers):
    agent = Agent(scripted.llm())
    session = await agent.create_session()
    messages = session.session_dir / MESSAGES
    messages.write_text('{"role":"user","content":"never synced"}\n')
    async with await agent.attach(session.session_id) as live:
        for text in ("one", "two"):
            await live.post(text, wake=False)
    assert barriers[1][1][messages] == messages.stat().st_size


async def test_the_calls_of_a_cut_off_reply_are_refused_in_the_write_that_stores_it(scripted):
    scripted.add(Reply(calls=[call("add", a=1, b=2)], finish_reason="length"))
    agent = Agent(scripted.llm(), [add])
    session = await agent.create_session()
    session.context.add(user("go"))
    on_disk = [
        agent.session_manager.read_messages(session.session_id) async for _ in agent.run(session.context)
    ]
    assert "not run" in on_disk[0][-1].text


async def test_an_answer_is_synced_before_it_is_acted_on(scripted, barriers):
    scripted.add(call("pay"), "Not paid.")
    pay = tool(name="pay", needs_permission=True)(lambda: "paid")
    async with await Agent(scripted.llm(), [pay]).attach() as live:
        await live.post("go")
        await until(lambda: live.questions)
        await live.answer(live.questions[0].id, "no")
        assert len(live.session.context.store) == 2
        journal = live.session.session_dir / JOURNAL
        assert b'"answer"' in barriers[-1][0][journal]
        await live.idle()


async def test_a_sub_agent_whose_end_outlived_its_messages_closes_its_calls(scripted):
    spawn = call("spawn_agents", agents=[{"task": "sum"}])
    scripted.add(spawn, call("add", a=1, b=2), "lost", "lost", "child", "parent")
    agent = Agent(scripted.llm(), [add], plugins=["subagents"])
    session = await one_turn(agent, text="go")
    [child] = session.session_dir.glob(f"agents/*/{MESSAGES}")
    for path, count in ((child, 2), (session.session_dir / MESSAGES, 2), (session.session_dir / JOURNAL, 6)):
        keep_lines(path, count)
    await one_turn(agent, session.session_id)
    assert [line["content"] for line in read_lines(child)] == ["sum", "", "3", "child"]
