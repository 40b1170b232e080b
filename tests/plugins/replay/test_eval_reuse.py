"""Recorded replies: what is reused, and what never is."""

import asyncio
import datetime
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from pydantic import BaseModel

from minimal_agent import LLM, Agent, Message, Role, tool
from minimal_agent.audit import verify_session
from minimal_agent.evals import evaluate_sync
from minimal_agent.llm import BadRequestError, ModelRequest, ToolCall
from minimal_agent.testing import ModelServer, Reply, ScriptedModel, call
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins.models.chat_completions.connection import ChatCompletionsConnection
from minimal_agent_plugins.replay.evals import sameness
from minimal_agent_plugins.replay.evals.cases import Case
from minimal_agent_plugins.replay.evals.reuse import NotRecorded, Recordings


def anything(outcome):
    return True


def attempt(folder, work, task="Go.", mode="reuse", repeat=1):
    """Await `work(workspace)` in a new scratch folder."""
    recordings = folder if isinstance(folder, Recordings) else Recordings(folder / "rec", mode)
    case = Case("a case", task, anything)
    with tempfile.TemporaryDirectory() as scratch, recordings.attempt(case, repeat, Path(scratch)) as reuse:
        return asyncio.run(work(Path(scratch))), reuse


def says(model, text="Go.", name="scripted", **options):
    async def work(workspace):
        return (await model.llm(name).generate([Message(role=Role.USER, content=text)], **options)).text

    return work


def stored(folder):
    return {path: path.read_text() for path in folder.rglob("*.json")}


def on_day(monkeypatch, day):
    class Then(datetime.date):
        @classmethod
        def today(cls):
            return cls.fromisoformat(day)

    monkeypatch.setattr(sameness, "date", Then)
    monkeypatch.setattr("minimal_agent_plugins.context.workspace.files.date", Then)


def test_a_run_is_reused_in_another_checkout_on_another_day(tmp_path, monkeypatch):
    async def work(workspace):
        @tool
        async def save(path: str) -> str:
            """Save a summary."""
            side = await llm.generate([Message(role=Role.USER, content=f"Sum up {path}")])
            Path(path).write_text(side.text)
            return f"Saved {path} in {session.session_id}"

        if recording:
            model.add(call("save", path=f"{workspace}/a.txt"), "A summary.", "Inner.", f"See {workspace}.")
        llm = model.llm()
        agent = Agent(llm, [save], plugins=["workspace"], workspace_root=workspace)
        session = await agent.create_session()
        result = await agent.ask("Go.", session=session)
        assert verify_session(session).problems == []
        assert result.text == "Inner." and (workspace / "a.txt").read_text() == "A summary."
        assert (await agent.ask("Where?", session=session)).text == f"See {workspace}."

    model, recording = ScriptedModel(), True
    on_day(monkeypatch, "2030-01-01")
    _, first = attempt(tmp_path / "here", work)
    assert "2030-01-01" in repr(model.requests[0].messages)
    shutil.move(tmp_path / "here", tmp_path / "there")
    before, recording = stored(tmp_path / "there"), False
    on_day(monkeypatch, "2030-02-03")
    _, second = attempt(tmp_path / "there", work, mode="offline")
    assert (first.made, first.reused, second.made, second.reused) == (4, 0, 0, 4)
    assert stored(tmp_path / "there") == before


def test_no_key_and_no_money_are_needed_and_the_cost_is_remembered(tmp_path):
    class City(BaseModel):
        name: str

    def work(cap, **key):
        async def ask(workspace):
            prices = {"input_usd_per_mtok": 1000, "output_usd_per_mtok": 1000, "max_output_tokens": 100}
            llm = LLM("MODEL", backend="openrouter", base_url=server.url, settings=prices, **key)
            return await Agent(llm, config={"budget": {"run_usd": cap}}).ask("Go.", output=City)

        return ask

    with ModelServer([Reply('{"name": "Oslo"}', usage=(10, 5))]) as server:
        first, _ = attempt(tmp_path, work(50, api_key="a-key-of-mine"))
        second, reuse = attempt(tmp_path, work(0.0001), mode="offline")
    assert first.output == second.output == City(name="Oslo")
    assert second.usage.cost_usd == 0 and reuse.reused_usd == first.usage.cost_usd == pytest.approx(0.015)
    assert "a-key-of-mine" not in str(stored(tmp_path))


def test_repeats_and_twin_requests_keep_their_own_replies(tmp_path):
    model = ScriptedModel(["a", "b", "c", "d"])

    async def twice(workspace):
        return await says(model)(workspace) + await says(model)(workspace)

    for mode in ("reuse", "offline"):
        assert [attempt(tmp_path, twice, mode=mode, repeat=n)[0] for n in (1, 2)] == ["ab", "cd"]


def test_two_variants_that_ask_the_same_at_once_agree_with_the_record(tmp_path):
    model, recordings = ScriptedModel(["one", "two"]), Recordings(tmp_path / "rec")

    async def variant():
        with recordings.attempt(Case("a case", "Go.", anything), 1, tmp_path / "scratch"):
            return await says(model)(None)

    async def both():
        return await asyncio.gather(variant(), variant())

    assert asyncio.run(both()) == asyncio.run(both()) == ["one", "one"]


@pytest.mark.parametrize("change", [{"text": "Stop."}, {"temperature": 0.5}])
def test_a_change_calls_the_model_and_its_old_recording_can_be_pruned(tmp_path, change):
    model = ScriptedModel(["old", "new"])
    attempt(tmp_path, says(model))
    notes = tmp_path / "rec/models/notes.json"
    notes.write_text("{}")
    recordings = Recordings(tmp_path / "rec")
    assert attempt(recordings, says(model, **change))[0] == "new"
    assert recordings.prune() and notes.exists()
    assert attempt(tmp_path, says(model, **change), mode="offline")[0] == "new"
    with pytest.raises(NotRecorded):
        attempt(tmp_path, says(model), mode="offline")


@pytest.mark.parametrize(("name", "repeat"), [("other", 1), ("scripted", 2)])
def test_a_model_or_a_repeat_that_did_not_run_is_not_pruned(tmp_path, name, repeat):
    model = ScriptedModel(["old", "new"])
    attempt(tmp_path, says(model))
    recordings = Recordings(tmp_path / "rec")
    assert attempt(recordings, says(model, name=name), repeat=repeat)[0] == "new"
    assert recordings.prune() == []
    assert attempt(tmp_path, says(model), mode="offline")[0] == "old"


def test_fresh_replaces_the_recording(tmp_path):
    model = ScriptedModel(["old", "new"])
    modes = ["reuse", "fresh", "reuse"]
    assert [attempt(tmp_path, says(model), mode=mode)[0] for mode in modes] == ["old", "new", "new"]


def test_a_failure_is_not_recorded(tmp_path):
    def fail(request):
        raise BadRequestError("No.")

    with pytest.raises(BadRequestError):
        attempt(tmp_path, says(ScriptedModel(fail)))
    assert attempt(tmp_path, says(ScriptedModel(["Yes."])))[0] == "Yes."


def test_an_offline_miss_fails_even_if_it_is_swallowed(tmp_path):
    model = ScriptedModel(["Never."])

    async def swallow(workspace):
        await asyncio.gather(says(model)(workspace), return_exceptions=True)

    with pytest.raises(NotRecorded, match="offline"):
        attempt(tmp_path, swallow, mode="offline")
    assert not model.requests


def test_credentials_are_never_written(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "opensesame42")
    for reply in ("It is opensesame42.", 'Try password="made-up-1234".'):
        attempt(tmp_path, says(ScriptedModel([reply]), "The token is opensesame42."))
    assert "opensesame42" not in str(stored(tmp_path)) and "made-up-1234" in str(stored(tmp_path))


@pytest.mark.parametrize(
    ("is_given", "second", "made"),
    [
        (False, "2030-01-02", 0),
        (False, "2030-01-01", 0),
        (False, "2030-01-05", 1),
        (True, "2030-01-01", 0),
        (True, "2030-01-02", 1),
    ],
)
def test_only_the_day_of_the_run_may_move(tmp_path, monkeypatch, is_given, second, made):
    model = ScriptedModel(["a", "b"])
    for today, named in (("2030-01-01", "2030-01-01"), ("2030-01-02", second)):
        on_day(monkeypatch, today)
        _, reuse = attempt(tmp_path, says(model, f"It is {named}."), task=named if is_given else "Go.")
    assert reuse.made == made


@pytest.mark.parametrize(
    ("name", "first", "second", "same"),
    [
        ("run_shell", "2 passed in 0.12s", "2 passed in 1.50s", True),
        ("run_tests", "Ran 3 tests in 0.001s", "Ran 3 tests in 0.020s", True),
        ("run_shell", "real\t0m0.003s", "real\t0m1.100s", True),
        ("run_shell", "-rw-r--r-- 1 me me 5 Jan  2 16:34 a", "-rw-r--r-- 1 ci ci 5 Feb 12 09:00 a", True),
        ("run_shell", fence("1 failed in 0.1s", "a job"), fence("1 failed in 0.2s", "a job"), True),
        ("run_shell", "-rw-r--r-- 1 me me 5 Jan  2 16:34 a", "-rw-r--r-- 1 me me 6 Jan  2 16:34 a", False),
        ("run_shell", "2 passed in 0.12s", "3 passed in 0.12s", False),
        ("run_shell", "timeout = 30s", "timeout = 60s", False),
        ("run_shell", "took 7 seconds", "took 8 seconds", False),  # the case gives the first
        ("lap_time", "took 1.5s", "took 2.5s", False),
    ],
)
def test_timings_in_a_commands_output(tmp_path, name, first, second, same):
    def key(id, output):
        messages = [
            Message(role=Role.ASSISTANT, tool_calls=[ToolCall(id=id, name=name)]),
            Message(role=Role.TOOL, tool_call_id=id, content=output),
        ]
        view = sameness.Sameness(tmp_path, tmp_path.parent, given="The job took 7 seconds.")
        return view.fingerprint("model", ModelRequest(messages=messages))

    assert (key("call_a", first) == key("call_b", second)) is same


def test_a_damaged_recording_is_named(tmp_path):
    attempt(tmp_path, says(ScriptedModel(["a"])))
    [path] = (tmp_path / "rec").glob("a-case*/*.json")
    assert json.loads(path.read_text())["reply"]["text"] == "a"
    path.write_text("<<<<<<< HEAD")
    with pytest.raises(Exception, match=f"{path.name} is damaged"):
        attempt(tmp_path, says(ScriptedModel()))


def test_an_eval_with_a_shell_a_sub_agent_a_compaction_and_a_judge_runs_offline(tmp_path):
    kinds = []

    def answer(request):
        last = request.messages[-1]
        if last.text.startswith("Grade"):
            kind, reply = "judge", "PASS"
        elif last.text == "Help.":
            kind, reply = "sub-agent", "Helped."
        elif last.text == "Work.":
            kind, reply = "turn", call("run_shell", command="pwd; touch a; ls -l a; time true")
        elif last.text == "Delegate.":
            kind, reply = "turn", call("spawn_agents", agents=[{"task": "Help."}])
        elif last.role is Role.TOOL or last.text.startswith("Read"):
            kind, reply = "turn", f"Done: {last.text[:100].splitlines()[0]}"
        else:
            kind, reply = "compaction", "A summary."
        kinds.append(kind)
        return reply

    def run(project, **options):
        llm = ScriptedModel(answer).llm(settings={"context_window": 8000})
        plugins = ["workspace", "shell", "subagents", "compaction"]
        agent = Agent(llm, plugins=plugins, config={"permissions": {"allow": ["run_shell"]}})
        turns = ["Work.", "Delegate.", *(f"Read {n}.\n" + "word " * 1500 for n in range(4))]
        case = Case("all", turns, {"files": {"a": True}, "judge": "It is done."})
        [result] = evaluate_sync(case, agent, workspace_root=project, **options).attempts
        assert result.problems == []
        return result

    (tmp_path / "here").mkdir()
    first = run(tmp_path / "here")
    assert set(kinds) == {"turn", "sub-agent", "compaction", "judge"}
    shutil.move(tmp_path / "here", tmp_path / "elsewhere")
    again = run(tmp_path / "elsewhere", offline=True)
    assert (again.calls_made, again.calls_reused) == (0, first.calls_made) == (0, len(kinds))


def test_a_model_that_learns_its_name_when_prepared_is_reused_offline(model, monkeypatch):
    def evaluate(**options):
        agent = Agent(LLM("alias", backend="localhost", base_url=model.url))
        case = Case(name="greet", task="Go.", expect={"contains": "Hi"})
        return evaluate_sync(case, agent, recordings="recordings", **options)

    async def prepare(connection):
        connection.model = "full-name"

    monkeypatch.setattr(ChatCompletionsConnection, "prepare", prepare)
    model.add("Hi.")
    assert evaluate().passed
    [again] = evaluate(offline=True).attempts
    assert (again.status, again.calls_reused) == ("passed", 1), again.problems
