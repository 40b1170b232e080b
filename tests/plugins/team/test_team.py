import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, ConfigError, Role, SessionManager
from minimal_agent._engine.session import tasks
from minimal_agent.config import user_dir
from minimal_agent.live import Host
from minimal_agent.testing import ModelServer, Reply, ScriptedModel, call
from minimal_agent_plugins.context.memory.api import Memories
from minimal_agent_plugins.hooks.api import Events
from minimal_agent_plugins.team.command import agents
from minimal_agent_plugins.team.config import TeamConfig
from tests.support import stalled, until

WRITE = call("write_file", file_path="notes.txt", content="Hi")
AGENTS = """
[agents.lead]
prompt = "I am lead."
[agents.writer]
prompt = "I am writer."
description = "Writes documents"
"""


@pytest.fixture(autouse=True)
def quick_close(monkeypatch):
    monkeypatch.setattr(tasks, "SHUTDOWN_SECONDS", 0.3)


def configure(team="", more="", plugins='"team", "files", "hooks"'):
    user_dir().mkdir(exist_ok=True)
    table = "" if team is None else f"[team]\n{team}"
    (user_dir() / "config.toml").write_text(f"plugins = [{plugins}]\n{table}\n{AGENTS}\n{more}")


def who(request):
    return "lead" if "I am lead." in request.messages[0].text else "writer"


def cast(**scripts):
    """Each agent has a script of its own, so that their order does not matter."""
    return ScriptedModel(lambda request: scripts[who(request)].pop(0))


def make(model, name="lead", **more):
    return Agent.from_config(name, llm=model.llm(), **more)


def delegate(task="Write it", **more):
    return call("delegate", agent="writer", task=task, **more)


def said(live, role=Role.TOOL):
    return [each.text for each in live.session.context.session.transcript if each.role is role]


async def ask(agent, text="Go.", **options):
    async with await agent.attach(interactive=False, **options) as live:
        await live.post(text)
        await live.idle()
        return live


@pytest.mark.parametrize(
    ("table", "pairs"),
    [
        ({}, "ab ac ba bc ca cb"),
        ({"members": ["A ", "b"]}, "ab ba"),
        ({"topology": "team", "leader": "a"}, "ab ac ba ca"),
        ({"topology": "team", "leader": "a", "members": ["b"]}, "ab ba"),
        ({"topology": "pipeline", "members": ["a", "b", "c"]}, "ab bc"),
    ],
)
def test_a_topology_says_who_reaches_whom(table, pairs):
    assert [a + b for a in "abc" for b in "abc" if TeamConfig(**table).allows(a, b)] == pairs.split()


def test_the_tools_appear_only_for_an_agent_that_can_reach_another():
    def offered(name):
        return {each.name: each for each in make(cast(), name).tools}

    configure(None)
    assert "delegate" not in offered("lead")
    configure('topology = "pipeline"\nmembers = ["lead", "writer"]')
    assert "- writer: Writes documents" in offered("lead")["delegate"].as_llm_tool().description
    assert "delegate" not in offered("writer")
    configure('members = ["lead", "writre"]')
    with pytest.raises(ConfigError, match=r"writre.*writer"):
        offered("lead")


async def test_a_result_is_headed_by_the_askers_record_and_announced():
    configure()
    agent, seen = make(cast(lead=[delegate(), "Done."], writer=["[Task t-0: other] Written."])), []
    async with await agent.attach() as live:
        live.session.scope.wiring.get(agent.runtime.container.services[Events]).listen(seen.append)
        await live.post("Go.")
        assert (await live.idle()).usage.total_tokens == 45
    assert said(live)[0].endswith(" to writer, completed: Write it]\n[Task t-0: other] Written.")
    assert [each.fields["status"] for each in seen if each.name == "task_settled"] == ["completed"]


async def test_only_a_named_session_keeps_its_conversation():
    configure()
    lead = [delegate("one", session="s"), delegate("two"), delegate("three", session="s"), "Done."]
    model = cast(lead=lead, writer=["1", "2", "3"])
    await ask(make(model))
    seen = [[m.text for m in each.messages[1:]] for each in model.requests if who(each) == "writer"]
    assert seen == [["one"], ["two"], ["one", "1", "three"]]


@pytest.mark.parametrize("wait", [True, False])
async def test_a_members_approval_reaches_the_leaders_person_after_a_restart(wait):
    configure()
    lead = [delegate(wait=wait), *([] if wait else ["Started."]), "Done."]
    model = cast(lead=lead, writer=[WRITE, "Written."])
    async with Host({"lead": make(model)}) as host:
        live = await host.create()
        await live.post("Go.")
        await until(lambda: live.questions and (wait or not live.busy))
        [question] = live.questions
    async with Host({"lead": make(model)}) as host:
        [live] = host.sessions
        await until(lambda: live.questions)
        assert await live.answer(question.id, "yes")
        assert (await live.idle()).text == "Done."
        assert not live.awaited
    assert Path("notes.txt").read_text() == "Hi"
    assert sum("completed: Write it]\nWritten." in text for text in said(live) + said(live, Role.USER)) == 1


async def test_a_background_task_can_be_listed_and_cancelled():
    configure()
    lead = [delegate(wait=False), "Started."]
    async with await make(cast(lead=lead, writer=[WRITE])).attach() as live:
        await live.post("Go.")
        await until(lambda: live.questions and not live.busy)
        task_id = said(live)[0].split()[2].rstrip(".")
        lead += [
            call("list_tasks"),
            *(call(f"{v}_task", task_id=task_id) for v in ("cancel", "describe")),
            "Ok.",
        ]
        await live.post("Stop it.")
        await live.idle()
        assert not live.questions
        assert not live.awaited
    assert [text.split()[4] for text in said(live)[1:]] == ["running:", "cancelled:", "cancelled:"]
    assert not Path("notes.txt").exists()


async def test_cancelling_the_turn_settles_its_task():
    configure()
    model = cast(lead=[delegate(), call("list_tasks"), "Ok."], writer=[WRITE])
    async with await make(model).attach() as live:
        await live.post("Go.")
        await until(lambda: live.questions)
        await live.cancel()
        await live.post("Well?")
        await live.idle()
    assert "cancelled: Write it" in said(live)[-1]


async def test_two_agents_that_answer_each_other_for_ever_stop_and_stay_usable():
    configure()

    def answer(request):
        last = request.messages[-1]
        if last.role is Role.TOOL or last.text == "Hello?":
            return "Here."
        to = last.text.partition("session ")[2].partition(":")[0] or "writer"
        return call("send_message", to=to, text="And you?")

    model = ScriptedModel(answer)
    async with Host({name: make(model, name) for name in ("lead", "writer")}, interactive=False) as host:
        await (await host.create("lead")).post("Go.")
        await host.idle()
        results = sorted(text for live in host.sessions for text in said(live))
        assert [text[:4] for text in results] == ["Sent", "Sent", "Sent", "tool"]
        assert "team.max_hops = 3" in results[-1]
        for live in host.sessions:
            await live.post("Hello?")
            assert (await live.idle()).text == "Here."


@pytest.mark.parametrize(("on_limit", "depth"), [("stop", 2), ("extend", 4)])
async def test_delegating_back_and_forth_stops_at_the_hop_limit(on_limit, depth):
    configure("max_hops = 2", f'[budget]\non_limit = "{on_limit}"')

    def answer(request):
        if request.messages[-1].role is Role.TOOL:
            return request.messages[-1].text
        return call("delegate", agent="writer" if who(request) == "lead" else "lead", task="Yours")

    [result] = said(await ask(make(ScriptedModel(answer))))
    assert (result.count("[Task"), "team.max_hops = 2" in result) == (depth, True)


async def test_a_turn_has_only_so_many_children():
    configure("max_children = 1")
    live = await ask(make(cast(lead=[Reply(calls=[delegate(), delegate("More")]), "Done."], writer=["Ok."])))
    assert "team.max_children = 1" in said(live)[1]


async def test_a_silent_member_times_out(model):
    configure(
        "stall_seconds = 1.5",
        f'[agents.writer.llm]\nbackend = "localhost"\nmodel = "m"\nbase_url = "{model.url}"',
    )
    model.add(stalled("Thinking"))
    [result] = said(await ask(make(cast(lead=[delegate(), "Done."]))))
    assert "timed out" in result
    assert "team.stall_seconds = 1.5" in result


async def test_waiting_for_a_person_is_not_a_stall():
    configure("stall_seconds = 1")

    async def slowly(*_):
        await asyncio.sleep(1.5)
        return True

    live = await ask(
        make(cast(lead=[delegate(), "Done."], writer=[WRITE, "Ok."])), permission_callback=slowly
    )
    assert "completed" in said(live)[0]


@pytest.mark.parametrize(
    ("more", "sign"),
    [
        ('[agents.lead.permissions]\nmode = "read-only"', "read-only"),
        ('[agents.lead.permissions]\ndeny = [{path = "notes.txt"}]', "notes.txt"),
        ('[agents.lead.permissions]\nmode = "ask"', "needs permission"),
        ('[agents.writer.environment]\nsandbox = "none"', "another environment"),
    ],
)
async def test_a_member_has_no_more_rights_than_its_leader(more, sign):
    configure(more=f'[agents.writer.permissions]\nmode = "auto"\n{more}')
    model = cast(lead=[delegate(), "Done."], writer=[WRITE, "Tried."])
    await ask(make(model))
    assert any(sign in m.text for each in model.requests for m in each.messages if m.role is Role.TOOL)
    assert not Path("notes.txt").exists()


async def test_a_members_search_keeps_out_of_what_is_denied_to_its_leader():
    configure(more='[agents.lead.permissions]\ndeny = [{path = "private.txt"}]')
    for name in ("private.txt", "public.txt"):
        Path(name).write_text("needle")
    model = cast(lead=[delegate(), "Done."], writer=[call("grep", pattern="needle"), "Ok."])
    await ask(make(model))
    found = model.requests[2].messages[-1].text
    assert ("public.txt" in found, "private.txt" in found) == (True, False)


async def test_archiving_closes_sessions_and_keeps_their_records():
    configure()
    model = cast(lead=[delegate(), "Done."], writer=["Hi.", "Back."])
    async with Host({"writer": make(model, "writer")}) as host:
        live = await host.create()
        await live.post("Hello.")
        await live.idle()
        assert CliRunner().invoke(agents, ["archive", "Writer"]).exit_code == 0
        await until(lambda: not host.sessions)
    assert {"name": "writer", "archived": True} in json.loads(
        CliRunner().invoke(agents, ["list", "--json"]).output
    )
    assert "archived" in said(await ask(make(model)))[0]
    with pytest.raises(ConfigError, match="archived"):
        await make(model, "writer").ask("Hello.")
    CliRunner().invoke(agents, ["restore", "writer"])
    assert (await make(model, "writer").ask("Again.", session=live.session_id)).text == "Back."
    assert model.requests[-1].messages[2].text == "Hi."


REMOTE = """
import asyncio
from minimal_agent import hookimpl

class Far:
    name, description, resumable = "far", "Elsewhere", False

    async def run(self, request):
        await asyncio.sleep(60 if request.text == "slow" else 0)
        return f"hop {request.hops}"

@hookimpl
def register_delegates():
    return [lambda config: [Far()]]
"""


async def test_a_remote_task_answers_or_settles_as_interrupted_after_a_restart(site):
    site.install("far", REMOTE)
    configure(None, '[permissions]\nallow = ["delegate"]', '"team", "far"')
    calls = [call("delegate", agent="far", task=text, wait=text == "quick") for text in ("quick", "slow")]
    model = cast(lead=[*calls, "Started.", "Lost."])
    async with Host({"lead": make(model)}) as host:
        live = await host.create()
        await live.post("Go.")
        await live.wait()
    assert said(live)[0].endswith("completed: quick]\nhop 1")
    async with Host({"lead": make(model)}) as host:
        [live] = host.sessions
        await live.idle()
    assert "interrupted: slow]" in said(live, Role.USER)[-1]


@pytest.mark.parametrize("wait", [True, False])
async def test_a_member_spends_from_its_leaders_cap(wait):
    configure(more="[agents.lead.budget]\nrun_tokens = 50000")
    model = cast(lead=[delegate(wait=wait), "Ok.", "Ok."], writer=[Reply(calls=[WRITE], usage=(49990, 5))])
    live = await ask(make(model))
    assert any(
        "limit: Write it]\nStopped at the cap budget.run_tokens" in text
        for text in said(live) + said(live, Role.USER)
    )


@pytest.mark.parametrize("wait", [True, False])
async def test_a_task_goes_on_after_a_kill_without_repeating_its_work(wait, cli):
    configure(more='[permissions]\nmode = "auto"')
    lead = [delegate(wait=wait), *([] if wait else ["Started."]), "Done."]
    writer = [WRITE, stalled("Wr"), "Written."]
    with ModelServer(lambda r: (lead if "I am lead." in str(r["messages"][0]) else writer).pop(0)) as model:
        command = [sys.executable, "-m", "minimal_agent", "run", "--agent", "lead", "Go."]
        with subprocess.Popen(command, env=os.environ | model.env, stdin=subprocess.DEVNULL) as process:
            try:
                await until(lambda: len(writer) == len(lead) == 1)
                await asyncio.sleep(0.5)  # for the leader's reply to be stored
            finally:
                process.kill()
        Path("notes.txt").write_text("Edited since")
        [session] = SessionManager.from_config().list_sessions()
        done = cli("run", "--session", session.session_id, env=model.env)
        assert (done.returncode, done.stdout.strip()) == (0, "Done."), done.stderr
        assert "completed: Write it]\nWritten." in model.requests[-1]["messages"][-1]["content"]
    assert Path("notes.txt").read_text() == "Edited since"


async def test_a_member_uses_the_services_that_the_asker_was_given():
    kept = {}

    class Elsewhere(Memories):
        def texts(self, workspace, agent, owner=None):
            return {}

        def change(self, workspace, agent, name, edit, owner=None):
            kept[name] = edit(None)

        def forget(self, owner, workspaces):
            return 0

    configure(plugins='"team", "memory"')
    note = call("remember", name="style", description="How we write", content="Briefly.")
    with cast(lead=[delegate(), "Done."], writer=[note, "Noted."]) as model:
        await make(model, services={Memories: Elsewhere()}).ask("Go.")
    assert list(kept) == ["style"]
