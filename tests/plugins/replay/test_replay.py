import asyncio
import itertools
import json
import shutil
from collections import Counter

import pytest
from pydantic import BaseModel

from minimal_agent import LLM, Agent, Context, Message, Role, tool
from minimal_agent._storage.log import Log
from minimal_agent.audit import CallReader
from minimal_agent.context import Placement
from minimal_agent.llm import (
    BadRequestError,
    ImagePart,
    ImageUrl,
    ModelProfile,
    Models,
    ReasoningConfig,
    ServerError,
)
from minimal_agent.session import before_run
from minimal_agent.testing import Raw, ScriptedModel, call
from minimal_agent.tools.builtin import ReadFile, SpawnAgents
from minimal_agent_plugins.replay.api import ReplayError, assert_replays, replay

ticks = itertools.count()


@tool
def tick() -> int:
    """Count."""
    return next(ticks)


class Clock:
    def __init__(self, placement, name="clock"):
        self.placement, self.name = placement, name

    async def gather(self, session):
        return f"tick {next(ticks)}"


def agent(*steps, tools=(tick,), **options):
    options = {"prompt": "Be brief.", "context_sources": [Clock(each) for each in Placement], **options}
    return Agent(ScriptedModel(steps).llm(), tools, **options)


async def record(maker, *prompts, **options):
    session = await maker.create_session()
    for prompt in prompts:
        await maker.ask(prompt, session=session, **options)
    return session


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_runs_and_resumes_replay_with_nothing_run_and_nothing_written(workspace, tmp_path):
    first = agent(call("tick"), "one", "two", "four")
    session = await record(first, "a", "b", effort="low")
    await agent(call("tick"), "three").ask("c", session=session.session_id, stream=True)
    await first.ask("d", session=session)
    before, count = files(workspace), next(ticks)
    assert assert_replays(agent(), session.session_dir).matched == 6
    assert next(ticks) == count + 1 and files(workspace) == before
    copied = shutil.copytree(session.session_dir, tmp_path / "fixture")
    assert_replays(
        Agent(LLM("no-key"), [tick], prompt="Be brief.", context_sources=first.context_sources), copied
    )


class Short(Context):
    def project(self):
        return super().project()[-1:]


class Broken(Context):
    def project(self):
        raise KeyError("oops")


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"prompt": "Be long."}, "-Be brief.\n+Be long."),
        ({"tools": []}, "-[tool tick]"),
        ({"context_cls": Short}, "Run 2, .*-one"),
        ({"context_cls": Broken}, "fails with KeyError"),
        ({"context_sources": []}, '-<context name="clock">'),
        ({"context_sources": [Clock("run", "moon")]}, '+<context name="moon">.*a new source'),
    ],
)
async def test_a_change_is_shown_at_the_first_request_it_touches(change, shown):
    session = await record(agent("one", "two"), "a", "b")
    with pytest.raises(AssertionError, match="(?s)" + shown.replace("+", r"\+").replace("[", r"\[")):
        assert_replays(agent(**change), session)


async def test_steering_notes_cancels_failures_and_rewinds_replay():
    started = asyncio.Event()

    @tool
    async def wait(steer: bool) -> str:
        if steer:
            return await session.inbox.post("also this", origin="user")
        started.set()
        return await asyncio.Future()

    def refuse(request):
        raise BadRequestError("no")

    maker = agent(
        call("wait", steer=True), "one", call("wait", steer=False), refuse, "two", "three", tools=[wait]
    )
    session = await record(maker)
    await maker.ask("a", session=session)
    session.inbox.note("the mode changed")
    task = asyncio.create_task(maker.ask("b", session=session))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    with pytest.raises(BadRequestError):
        await maker.ask("c", session=session)
    for prompt, point in [("d", before_run(session.history, 2)), ("e", session.history.position)]:
        async with session.history.exclusive():
            session.history.rewind(point)
        await maker.ask(prompt, session=session)
    assert "also this" in [message.text for message in session.context.store]
    assert assert_replays(agent(tools=[wait]), session).matched == 6


async def test_a_run_interrupted_by_a_shutdown_replays():
    started = asyncio.Event()

    @tool
    async def wait() -> str:
        started.set()
        await asyncio.Event().wait()

    live = await agent(call("wait"), tools=[wait]).attach()
    await live.post("a")
    await started.wait()
    await live.aclose()
    maker = agent("done", tools=[wait])
    session = await maker.load_session(maker.session_manager.list_sessions()[0].session_id)
    assert session.meta.status == "interrupted"
    await maker.ask(None, session=session)
    assert assert_replays(agent(tools=[wait]), session).matched == 2


async def test_validated_output_and_its_retries_replay():
    class Answer(BaseModel):
        n: int

    session = await record(agent("what?", '{"n": 1}', tools=[]), "a", output=Answer)
    assert assert_replays(agent(tools=[]), session).matched == 2


async def test_media_replays_once_its_file_is_gone(workspace):
    (workspace / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(40))
    options = {"tools": [ReadFile(workspace)], "workspace_root": workspace}
    picture = ImagePart(image_url=ImageUrl(url="data:image/png;base64,AAAA"))
    session = await record(agent(call("read_file", file_path="a.png"), "seen", **options), [picture])
    assert sum(isinstance(message.content, list) for message in session.context.store) == 2
    (workspace / "a.png").unlink()
    assert assert_replays(agent(**options), session).matched == 2


async def test_a_models_profile_comes_from_the_record():
    llm = ScriptedModel(["ok"]).llm()
    llm.connection.profile = ModelProfile(
        prompt="Small.", tools=frozenset({"glob", "grep"}), hidden_tools=frozenset({"grep"})
    )
    session = await record(Agent(llm, plugins=["files"]), "a")
    assert_replays(Agent(LLM("unloaded", backend="local"), plugins=["files"]), session)


async def test_fallbacks_and_a_switch_of_model_replay():
    def down(request):
        raise ServerError("down")

    spare = ScriptedModel(["one", "two"]).llm("spare")
    thinking = ReasoningConfig(request_params={"think": True})
    maker = Agent(
        ScriptedModel([down, "three"]).llm(max_retries=0, fallbacks=[spare], reasoning_config=thinking)
    )
    session = await record(maker, "a", "b")
    await (await session.provide(Models)).switch("other")
    await maker.ask("c", session=session)
    assert assert_replays(Agent(LLM("no-key")), session).matched == 3


async def test_a_sub_agent_replays_from_its_own_folder():
    from minimal_agent_plugins.tools.subagents.tool import PROMPT

    tools = [SpawnAgents()]
    session = await record(
        agent(call("spawn_agents", agents=[{"task": "t"}]), "sub", "top", tools=tools), "a"
    )
    report = assert_replays(agent(tools=tools), session)
    assert report.matched == 2 and "1 sub-agent" in report.notes[0]
    (child,) = (session.session_dir / "agents").iterdir()
    assert assert_replays(Agent(ScriptedModel().llm(), prompt=PROMPT), child).matched == 1


SQUEEZE = """
import os
from pathlib import Path
from minimal_agent import Message, hookimpl, tool
from minimal_agent.llm import BadRequestError, Models
from minimal_agent.session import Blobs, State
from minimal_agent.tools import ToolSource

def effect(*_):
    Path("effect").touch()

class Summary(State):
    name = "squeeze.summary"
    def reset(self): self.key, self.upto = None, 0
    def apply(self, data): self.key, self.upto = data["key"], data["upto"]

class Squeeze:
    name = "squeeze"
    def __init__(self, models: Models, summary: Summary, blobs: Blobs):
        self.models, self.summary, self.blobs = models, summary, blobs
    async def project(self, messages):
        if len(messages) - self.summary.upto > 3:
            try:
                system = os.environ.get("SQUEEZE", "Sum up.")
                reply = await self.models.current.generate(messages, system=system)
                self.summary.record(key=self.blobs.put(reply.text.encode()), upto=len(messages) - 1)
            except BadRequestError:
                pass
        if not self.summary.key:
            return messages
        text = (await self.blobs.get(self.summary.key)).decode()
        return [Message(role="user", content=text), *messages[self.summary.upto:]]

@tool
def remote() -> str: ...

class Remote(ToolSource):
    found = ()
    async def refresh(self):
        effect()
        self.found = [remote]
    def tools(self, agent): return self.found

class Busy:
    events = ()
    reserve = before_run = after_run = effect
    async def __aenter__(self): effect()
    async def __aexit__(self, *_): pass

@hookimpl
def register_projections(): return [Squeeze]
@hookimpl
def register_state(): return [Summary]
@hookimpl
def register_tools(): return [Remote]
@hookimpl
def register_budget_gates(): return [Busy]
@hookimpl
def register_turn_steps(): return [Busy]
"""


async def test_a_projections_side_calls_and_state_replay(site, workspace, monkeypatch):
    def refuse(request):
        raise BadRequestError("no")

    site.install("squeeze", SQUEEZE)
    options = {"plugins": ["squeeze"], "context_sources": []}
    session = await record(agent("1", "2", refuse, "3", "summary", "4", **options), *"abcd")
    await agent("5", **options).ask("e", session=session.session_id)
    async with session.history.exclusive():
        session.history.rewind(before_run(session.history, 4))
    await agent("another", "6", **options).ask("f", session=session.session_id)
    (workspace / "effect").unlink()
    report = assert_replays(agent(**options), session)
    assert (report.matched, report.notes) == (9, []) and not (workspace / "effect").exists()
    monkeypatch.setenv("SQUEEZE", "Shorten.")
    difference = (await replay(agent(**options), session)).difference
    assert difference.what == "a side call differs" and "+Shorten." in difference.diff


async def test_a_context_that_keeps_notes_in_add_replays():
    class Counting(Context):
        seen = 0

        def add(self, msg):
            self.seen += 1
            super().add(msg.model_copy(update={"content": f"> {msg.text}"}))

        def project(self):
            return [*super().project(), Message(role=Role.USER, content=str(self.seen))]

    session = await record(agent(call("tick"), "one", "two", context_cls=Counting), "a", "b")
    await agent("three", context_cls=Counting).ask("c", session=session.session_id)
    assert assert_replays(agent(context_cls=Counting), session).matched == 4


async def test_an_empty_or_edited_session_is_refused():
    with pytest.raises(ReplayError, match="no model call"):
        assert_replays(agent(), await record(agent()))
    path = (await record(agent("one"), "a")).session_dir / "messages.jsonl"
    path.write_text(path.read_text().replace("one", "two"))
    with pytest.raises(ReplayError, match="was changed"):
        assert_replays(agent(), path.parent)


def test_the_command_exits_1_on_a_difference(cli, model, workspace):
    model.add(Raw(status=503, headers={"retry-after": "0"}), call("glob", pattern="*"), "one", "two")
    session_id = json.loads(cli("run", "--json", "a").stdout)["session_id"]
    (workspace / "new.txt").touch()
    assert cli("run", "--session", session_id, "b").returncode == 0
    same = cli("sessions", "replay", session_id)
    assert (same.returncode, same.stdout) == (0, "Replayed 3 request(s) with no difference.\n")
    (workspace / ".minimal_agent/sessions" / session_id).rename(workspace.parent / "copied")
    changed = cli("sessions", "replay", "../copied", "--mode", "read-only", "--json")
    assert (
        changed.returncode == 1 and "-[tool write_file]" in json.loads(changed.stdout)["difference"]["diff"]
    )


CLASHING = """
from minimal_agent import hookimpl, tool
from minimal_agent.tools import ToolSource

@tool
def search() -> str: ...

class Fetching(ToolSource):
    async def refresh(self): pass
    def tools(self, agent): return [search]

@hookimpl
def register_tools(): return [%s]
"""


async def test_a_clash_with_a_fetched_tool_replays(site, workspace):
    site.install("near", CLASHING % "search")
    site.install("far", CLASHING % "Fetching")
    options = {"plugins": ["near", "far"], "context_sources": []}
    session = await record(agent("1", **options), "a")
    assert assert_replays(agent(**options), session).matched == 1


async def test_work_grows_with_the_session_over_many_runs_and_resumes(monkeypatch):
    clocks = [Clock(Placement.RUN), Clock(Placement.CALL)]
    maker = agent(*[call("tick"), "Done."] * 30, context_sources=clocks)
    session_id = (await maker.create_session()).session_id
    for _ in range(10):
        async with await maker.load_session(session_id) as session:
            for _ in range(3):
                await maker.ask("Go.", session=session)
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: counts.update([name]) or original(*args))

    count(CallReader, "message")
    count(Log, "restore")
    count(Message, "__eq__")
    assert (await replay(agent(context_sources=clocks), session)).matched == 60
    assert counts["restore"] <= 120 and counts["message"] <= 3 * 120
    assert counts["__eq__"] <= 10 * 120  # comparing each request whole would take 3,600


async def test_a_message_that_is_changed_in_place_is_a_difference():
    class Meddling(Context):
        def project(self):
            messages = super().project()
            if meddles and len(messages) > 5:
                messages[1].tool_calls[0].arguments["extra"] = 1
            return messages

    meddles = False
    session = await record(agent(*[call("tick"), "Done."] * 2, context_cls=Meddling), "One.", "Two.")
    meddles = True
    assert '"extra"' in str(await replay(agent(context_cls=Meddling), session))
