import asyncio
import json
import shutil
import stat
import subprocess
import sys

import pytest

from minimal_agent import (
    Agent,
    Context,
    SessionBusyError,
    SessionConfigMismatchError,
    SessionManager,
    run_summaries,
    tool,
)
from minimal_agent.audit import read_events, verify_session
from minimal_agent.session import SessionFormatError
from minimal_agent.testing import Call, Reply, call
from tests.support import add, drain, read_lines, results, texts, user


@pytest.fixture
def agent(model, workspace):
    return Agent(model.llm(), [add], prompt="Be brief.", context_sources=[], workspace_root=workspace)


@pytest.fixture
async def session(agent, model):
    model.add(call("add", a=1, b=2), "three")
    session = await agent.create_session()
    await agent.ask("sum", session=session)
    return session


async def test_a_resumed_session_goes_on_and_adds_up_its_usage(agent, session, model):
    model.add("still three")
    again = await agent.load_session(session.session_id)
    await agent.ask("again?", session=again)
    assert [m["role"] for m in model.requests[-1]["messages"]][1:] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert (
        again.usage.total_tokens
        == agent.session_manager.read_meta(session.session_id).usage.total_tokens
        == 45
    )


async def test_another_agent_is_refused_with_each_difference(session, model, tmp_path):
    class Other(Context): ...

    other = Agent(model.llm("bigger"), workspace_root=tmp_path, context_cls=Other)
    with pytest.raises(
        SessionConfigMismatchError, match=r"model 'scripted', not 'bigger'.*workspace.*context class"
    ):
        await other.load_session(session.session_id)


async def test_records_are_private_and_ignored_by_git(session, workspace):
    for path in [session.session_dir, *session.session_dir.rglob("*")]:
        assert path.name == ".gitignore" or not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    if not shutil.which("git"):
        pytest.skip("needs git")
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.run(["git", "status", "--porcelain"], capture_output=True, check=True).stdout == b""


async def test_a_message_added_outside_a_run_is_written_at_once(agent):
    session = await agent.create_session()
    session.context.add(user("note"))
    assert read_lines(session.session_dir / "messages.jsonl")[0]["content"] == "note"


async def test_a_handle_that_is_behind_catches_up_before_it_writes(agent, session, model):
    model.add("from the second", "from the first")
    await agent.ask("two", session=await agent.load_session(session.session_id))
    await agent.ask("one", session=session)
    assert texts(session.context.store.messages)[4:] == ["two", "from the second", "one", "from the first"]
    assert session.usage.total_tokens == 60
    assert verify_session(session).ok


@pytest.mark.parametrize("stream", ["messages", "journal", "events", "calls", "runs", "pieces"])
async def test_a_torn_last_line_is_set_aside(agent, session, model, stream):
    path = session.session_dir / f"{stream}.jsonl"
    path.write_bytes(path.read_bytes() + b'{"role": "assis')
    for _ in range(2):
        model.add("more")
        await agent.ask("go on", session=session.session_id)
    assert all(isinstance(line, dict) for line in read_lines(path))
    assert [torn.read_bytes() for torn in session.session_dir.glob("*.torn-*")] == [b'{"role": "assis']
    report = verify_session(session.session_dir)
    assert (report.problems, report.verified) == ([], 4)


async def test_a_transcript_that_lost_its_end_still_runs_and_says_so(agent, session, model):
    path = session.session_dir / "messages.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    model.add("again")
    await agent.ask("go on", session=session.session_id)
    assert texts(agent.session_manager.read_messages(session.session_id)) == [
        "sum",
        "",
        "3",
        "go on",
        "again",
    ]
    report = verify_session(session.session_dir)
    assert (report.problems, report.notes) == ([], ["messages.jsonl lost lines 4 to 4"])


async def test_a_whole_last_line_without_its_newline_is_kept(agent, session, model):
    path = session.session_dir / "messages.jsonl"
    path.write_bytes(path.read_bytes().rstrip())
    model.add("again")
    await agent.ask("go on", session=session.session_id)
    assert [line["content"] for line in read_lines(path)][3:] == ["three", "go on", "again"]


async def test_damage_in_the_middle_is_reported_and_the_rest_is_kept(agent, session, model, caplog):
    path = session.session_dir / "messages.jsonl"
    lines = path.read_bytes().split(b"\n")
    path.write_bytes(b"\n".join([*lines[:2], b"\x00garbage", *lines[3:]]))
    model.add("again")
    await agent.ask("go on", session=session.session_id)
    assert "messages.jsonl line 3 is damaged" in caplog.text
    assert "outcome unknown" in results(model.requests[-1])[0]
    assert texts(agent.session_manager.read_messages(session.session_id)) == [
        "sum",
        "",
        "three",
        "go on",
        "again",
    ]
    report = verify_session(session.session_dir)
    assert (report.ok, report.verified, report.calls) == (False, 2, 3)


async def test_a_damaged_session_json_is_rebuilt_from_the_journal(agent, session, model):
    (session.session_dir / "session.json").write_bytes(b"")
    model.add("again")
    await agent.ask("go on", session=session.session_id)
    assert json.loads((session.session_dir / "session.json").read_bytes())["usage"]["total_tokens"] == 45


async def test_a_newer_format_is_refused_untouched(agent, session):
    path = session.session_dir / "session.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    before = {each: each.read_bytes() for each in session.session_dir.rglob("*") if each.is_file()}
    with pytest.raises(SessionFormatError, match="format 99"):
        await agent.load_session(session.session_id)
    with pytest.raises(SessionFormatError):
        session.context.add(user("from an old handle"))
    assert {each: each.read_bytes() for each in before} == before


@pytest.mark.parametrize("text", ["a\u2028b\u2029c\x85d", "nul\x00", "half \ud83d"])
async def test_odd_text_saves_loads_and_sends(agent, model, text):
    model.add("ok")
    result = await agent.ask(text)
    assert agent.session_manager.read_messages(result.session_id)[0].text == text
    assert model.requests[0]["messages"][1]["content"][:4] == text[:4]
    assert [meta.session_id for meta in agent.session_manager.list_sessions()] == [result.session_id]
    assert verify_session(await agent.load_session(result.session_id)).ok


@pytest.mark.parametrize("bad", ["../x", "..", "a/b", "/etc", "", "%2e%2e%2fx", "x\n", "a" * 300])
def test_a_session_id_cannot_name_anything_outside(tmp_path, bad):
    manager = SessionManager(base_dir=tmp_path / "sessions")
    (tmp_path / "x").mkdir()
    for action in (manager.read_meta, manager.read_messages, manager.delete_session):
        with pytest.raises(FileNotFoundError, match="not a session id"):
            action(bad)
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


async def test_a_second_run_is_refused_by_any_handle_or_process(model, workspace, cli):
    inside, release = asyncio.Event(), asyncio.Event()

    @tool
    async def hold() -> None:
        inside.set()
        await release.wait()

    model.add(call("hold"), "done")
    agent = Agent(model.llm(), [hold], workspace_root=workspace)
    session = await agent.create_session()
    first = asyncio.create_task(agent.ask("first", session=session))
    await inside.wait()
    for handle in (session, await agent.load_session(session.session_id)):
        with pytest.raises(SessionBusyError):
            await agent.ask("second", session=handle)
    other = await asyncio.to_thread(cli, "run", "third", "--session", session.session_id)
    assert other.returncode == 1 and "in use by another run" in other.stderr
    assert run_summaries(session.session_dir)[0].status == "running"
    release.set()
    await first
    assert texts(agent.session_manager.read_messages(session.session_id)) == ["first", "", "None", "done"]


KILLED = """
import asyncio, os, sys
from minimal_agent import LLM, Agent, tool

@tool
def pay(die: bool) -> str:
    return os.kill(os.getpid(), 9) if die else "paid"

@tool(read_only=True)
async def look(die: bool) -> str:
    await asyncio.sleep(0.3 * die)
    return os.kill(os.getpid(), 9) if die else "seen"

asyncio.run(Agent(LLM("scripted", backend="localhost", base_url=sys.argv[1]), [pay, look]).ask("go"))
"""


@pytest.mark.parametrize(
    ("calls", "prompt", "expected", "ran"),
    [
        (
            [("pay", False), ("pay", True), ("pay", False)],
            "well?",
            ["paid", "outcome unknown", "not run"],
            [],
        ),
        ([("pay", True), ("pay", False)], None, ["outcome unknown", "again"], ["pay"]),
        ([("look", True), ("look", False)], "well?", ["again", "seen"], ["look"]),
    ],
)
async def test_after_a_kill_only_what_is_safe_runs_again(model, calls, prompt, expected, ran):
    model.add(Reply(calls=[Call(name, {"die": die}) for name, die in calls]), "recovered")
    assert subprocess.run([sys.executable, "-c", KILLED, model.url]).returncode == -9
    seen = []

    def again(name, **options):
        return tool(name=name, **options)(lambda die: seen.append(name) or "again")

    agent = Agent(model.llm(), [again("pay"), again("look", read_only=True)])
    [meta] = agent.session_manager.list_sessions()
    folder = agent.session_manager.base_dir / meta.session_id
    assert run_summaries(folder)[0].status == "interrupted"
    await agent.ask(prompt, session=meta.session_id)
    assert all(want in got for want, got in zip(expected, results(model.requests[-1]), strict=True))
    assert seen == ran
    assert [run.status for run in run_summaries(folder)] == ["interrupted", "completed"]
    assert agent.session_manager.read_meta(meta.session_id).usage.total_tokens == 30
    assert verify_session(folder).problems == []


async def test_a_raising_source_or_consumer_is_recorded_and_the_run_goes_on(model, tmp_path):
    from minimal_agent.bus import Event

    class Broken:
        name = "broken"
        events = (Event,)

        async def gather(self, session):
            raise RuntimeError("no luck")

        consume = gather

    model.add("fine")
    manager = SessionManager(base_dir=tmp_path, extra_sinks=[Broken()])
    agent = Agent(model.llm(), context_sources=[Broken()], session_manager=manager)
    session = await agent.create_session()
    assert texts(await drain(agent, session.context, "go")) == ["fine"]
    failures = {
        e["type"]: e["payload"]["error"] for e in read_events(session) if e["type"].endswith(".failed")
    }
    assert failures == {"source.failed": "RuntimeError: no luck", "consumer.failed": "RuntimeError: no luck"}
