import hashlib
import json
import re

import pytest

from minimal_agent import Agent, SessionManager, session_runs
from minimal_agent.agent import SessionConfigMismatchError
from minimal_agent.testing import call
from tests.guide.support import Weigh, converse, files, sent
from tests.support import read_lines, results, texts, user

OLD_ID, THEN = "20260102-030405-beef", "2026-01-02T03:04:05+00:00"


async def test_a_session_records_itself_and_resumes(model, workspace):
    session = await converse(model, "noted", workspace_root=workspace)
    folder = workspace / ".minimal_agent/sessions" / session.session_id
    assert re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]{4}", session.session_id)
    assert (session.session_dir, session.workspace_root) == (folder, str(workspace))
    meta = json.loads((folder / "session.json").read_text())
    assert (meta["model"], meta["backend"], meta["usage"]["total_tokens"]) == ("scripted", "localhost", 15)
    assert (folder / "messages.jsonl").read_text().splitlines()[0] == user("begin").model_dump_json()
    model.add("more")
    agent = Agent(model.llm(), [], workspace_root=workspace)
    resumed = await agent.load_session(session.session_id)
    await agent.ask("go on", session=resumed)
    assert sent(model)[1:3] == ["begin", "noted"]
    assert resumed.usage.total_tokens == 30
    assert resumed.updated_at > resumed.created_at == session.created_at


@pytest.mark.parametrize("what", ["model", "backend", "workspace"])
async def test_another_identity_cannot_resume(model, workspace, what):
    session = await Agent(model.llm(), [], workspace_root=workspace).create_session()
    change = {"model": {"model": "other"}, "backend": {"backend": "openai", "api_key": "k"}}.get(what, {})
    other = Agent(model.llm(**change), [], workspace_root=workspace if change else workspace.parent)
    with pytest.raises(SessionConfigMismatchError, match=what):
        await other.load_session(session.session_id)


async def test_a_manager_chooses_the_place_and_reads_without_an_agent(model, tmp_path):
    manager = SessionManager(base_dir=tmp_path / "kept")
    first = await converse(model, "a", session_manager=manager)
    second = manager.create_session(model="m", backend="openai")
    assert first.session_dir.parent == tmp_path / "kept"
    assert [meta.session_id for meta in manager.list_sessions()] == [second.session_id, first.session_id]
    assert texts(manager.read_messages(first.session_id)) == ["begin", "a"]
    assert manager.load_session(second.session_id, model="m", backend="openai").model == "m"
    agent = Agent(model.llm(), [])
    agent.session_manager = manager
    assert (await agent.load_session(first.session_id)).usage.total_tokens == 15
    for read in (manager.read_meta, manager.read_messages):
        with pytest.raises(FileNotFoundError):
            read(OLD_ID)


async def test_max_turns_caps_the_calls(model):
    session = await converse(model, *[call("weigh", parcel="a")] * 2, tools=[Weigh()], max_turns=2)
    assert [(run.status, len(run.calls)) for run in session_runs(session)] == [("max_turns", 2)]


@pytest.fixture
def old_session(workspace):
    """A folder in the shape that mini-agent-kit writes."""
    folder = workspace / ".minimal_agent/sessions" / OLD_ID
    (folder / "blobs").mkdir(parents=True)
    prompt = hashlib.sha256(b"Old prompt.").hexdigest()
    (folder / "blobs" / prompt).write_text("Old prompt.")
    who, run = {"model": "scripted", "backend": "localhost"}, {"v": 1, "run_id": "r-0000aaaa"}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120, "reasoning_tokens": None}
    meta = {"session_id": OLD_ID, **who, "created_at": THEN, "updated_at": THEN, "usage": usage}
    meta |= {"context_cls": "minimal_agent.agent.context.Context", "workspace_root": str(workspace)}
    (folder / "session.json").write_text(json.dumps(meta, indent=2))
    blank = dict.fromkeys(("role", "content", "reasoning", "tool_call_id", "tool_calls"))
    weigh = {"id": "t1", "name": "weigh", "arguments": {"parcel": "box"}}
    calls = [
        run
        | {
            "v": 3,
            "call_id": f"r-0000aaaa:c{number}",
            "ts": THEN,
            "projected": [[0, size]],
            "store_len": size,
        }
        | {"injected": {"run": None, "call": None}, "assembled_sha256": "sha256:" + "0" * 64}
        for number, size in ((1, 1), (2, 3))
    ]
    streams = {
        "messages": [
            blank | {"role": "user", "content": "weigh it"},
            blank | {"role": "assistant", "content": "", "tool_calls": [weigh]},
            blank | {"role": "tool", "content": "3 kg", "tool_call_id": "t1"},
            blank | {"role": "assistant", "content": "three"},
        ],
        "runs": [
            run
            | who
            | {"phase": "open", "status": "running", "ts_start": THEN, "system_prompt": f"sha256:{prompt}"},
            run | {"phase": "close", "status": "completed", "ts_end": THEN, "calls": 2, "duration_ms": 9},
        ],
        "calls": calls,
        "events": [
            run | {"ts": THEN, "type": "run.start", "call_id": None, "payload": who | {"store_len": 1}}
        ],
    }
    for name, records in streams.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    return folder


async def test_a_mini_agent_kit_session_resumes_with_its_usage_and_records(model, workspace, old_session):
    before = files(old_session)
    agent = Agent(model.llm(), [Weigh()], workspace_root=workspace)
    model.add("four", "five")
    for prompt in ("and now?", "and then?"):
        await agent.ask(prompt, session=OLD_ID)
    assert results(model.requests[0]) == ["3 kg"]
    assert agent.session_manager.read_meta(OLD_ID).usage.total_tokens == 150
    after = files(old_session)
    assert [name for name, data in before.items() if not after[name].startswith(data)] == ["session.json"]
    inputs = [each.input for run in session_runs(old_session) for each in run.calls]
    assert [each.verified for each in inputs] == [False, False, True, True]
    assert "not verifiable" in inputs[0].unverified_reason
    assert len(read_lines(old_session / "messages.jsonl")) == 8


@pytest.mark.parametrize("command", ["show", "verify"])
def test_the_commands_call_old_records_not_verifiable_and_change_nothing(cli, old_session, command):
    before = files(old_session)
    done = cli("sessions", command, OLD_ID)
    assert (done.returncode, "not verifiable" in done.stdout) == (0, True), done.stderr
    assert files(old_session) == before
