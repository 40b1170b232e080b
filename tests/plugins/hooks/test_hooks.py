import json
import re

import pytest

from minimal_agent import Agent, ConfigError, Context, tool
from minimal_agent.cli import run_slash
from minimal_agent.config import trust, user_dir
from minimal_agent.live import Host
from minimal_agent.testing import call
from minimal_agent_plugins.hooks.api import Events, HookEvent
from minimal_agent_plugins.hooks.slash import HOOKS
from minimal_agent_plugins.rewind.api import Rewinder
from minimal_agent_plugins.server.live.api import SessionDriver
from tests.support import add, read_lines, until

LOG = ["sh", "-c", "cat >> log.jsonl"]
LOOP = {"name": "again", "on": "turn_end", "push": "Again."}


@tool(read_only=True)
async def echo(text: str) -> str:
    """Say it back."""
    return text


@pytest.fixture
def make(scripted, workspace):
    def make(*rules, plugins=(), budget=None, **settings):
        config = {"hooks": {"rules": list(rules), **settings}, "budget": budget or {}}
        plugins = ["hooks", *plugins]
        return Agent(scripted.llm(), [echo], plugins=plugins, config=config, workspace_root=workspace)

    return make


def last(request):
    return request.messages[-1].text


def heard(scripted):
    return "\n".join(message.text for message in scripted.requests[-1].messages)


async def turn(live, text="go"):
    await live.post(text)
    return await live.idle()


async def test_each_event_reaches_a_program_in_order(make, scripted, workspace):
    names = ["session_start", "turn_start", "before_tool", "after_tool", "turn_end", "session_end"]
    scripted.add(call("echo", text="$(touch x)"), "Done.")
    async with await make(*({"on": name, "exec": LOG} for name in names)).attach() as live:
        await turn(live)
    events = read_lines(workspace / "log.jsonl")
    assert [each["event"] for each in events] == names
    assert {each["session_id"] for each in events} == {live.session_id}
    assert events[3]["result"] == "$(touch x)" and not (workspace / "x").exists()
    assert (events[4]["status"], events[4]["text"]) == ("completed", "Done.")


async def test_event_text_is_not_rendered_and_conditions_pick(make, scripted):
    rule = {
        "on": "after_tool",
        "match": {"tool": "echo"},
        "when": "'7' in result",
        "push": "Saw {{ result }}",
    }
    scripted.add(call("echo", text="no"), call("echo", text="{{ 7 * 7 }}"), "Done.", last)
    async with await make(rule).attach() as live:
        assert (await turn(live)).text == "[hook message, not from the user]\nSaw {{ 7 * 7 }}"


async def test_notes_from_the_start_join_that_turn_and_leave_it_the_persons(make, scripted):
    agent = make(
        {"on": "session_start", "push": "Welcome.", "wake": False},
        {"on": "turn_start", "push": "From {{ origin }}.", "wake": False},
    )
    scripted.add("ok")
    async with Host({"default": agent}) as host:
        await turn(await host.create())
    assert "Welcome." in heard(scripted) and "From user." in heard(scripted)


async def test_with_no_front_end_a_push_joins_the_next_run(make, scripted):
    agent = make(LOOP)
    session = await agent.create_session()
    scripted.add("one", "two")
    await agent.ask("a", session=session)
    await agent.ask("b", session=session)
    assert "Again." in heard(scripted)


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["echo", '{"deny": "not today"}'], "denies it: not today"),
        (["echo", '{"denny": "x"}'], "must print one JSON object"),
        (["sh", "-c", "echo broken >&2; exit 4"], "status 4. It said: 'broken'"),
        (["no-such-program"], "failed"),
        (["sleep", "30"], "timeout of 1 s"),
    ],
)
async def test_a_before_tool_rule_that_objects_or_fails_denies(make, scripted, argv, expected):
    timeout = 1 if argv[0] == "sleep" else 60
    scripted.add(call("echo", text="ran"), last)
    result = await make({"on": "before_tool", "exec": argv, "capture": True, "timeout": timeout}).ask("go")
    assert result.text.startswith("permission denied") and expected in result.text


async def test_a_path_matches_however_it_is_spelt(make, scripted, workspace):
    (workspace / "src").mkdir()
    (workspace / "link").symlink_to("src")
    (workspace / "src/a.py").write_text("inside")
    (workspace / "b.py").write_text("outside")
    agent = make(
        {"on": "before_tool", "match": {"path": "src/**/*.py"}, "exec": ["false"]}, plugins=["files"]
    )
    for path in ("src/a.py", "link/a.py", "src/../src/a.py", str(workspace / "src/a.py"), "b.py"):
        scripted.add(call("read_file", file_path=path), last)
        assert ("outside" if path == "b.py" else "the hook") in (await agent.ask("go")).text


async def test_other_failures_are_recorded_and_the_turn_goes_on(make, scripted, caplog):
    agent = make(
        *(
            {"on": on, "exec": ["sh", "-c", "echo private; false"]}
            for on in ("turn_start", "after_tool", "turn_end")
        )
    )
    session = await agent.create_session()
    scripted.add(call("echo", text="ran"), last)
    assert (await agent.ask("go", session=session)).text == "ran"
    audit = (session.session_dir / "events.jsonl").read_text()
    assert audit.count("hook.failed") == 3 and "private" not in audit
    assert "sh exited with status 1. It said: 'private'" in caplog.text


async def test_captured_output_wakes_the_agent_as_plain_text(make, scripted):
    argv = ["echo", '{"push": "Tests fail: {{ x }}"}']
    scripted.add("Done.", last)
    rule = {"on": "turn_end", "match": {"origin": "user"}, "exec": argv, "capture": True}
    async with await make(rule).attach() as live:
        assert (await turn(live)).text.endswith("Tests fail: {{ x }}")


async def test_a_turn_that_did_not_complete_is_not_woken(make, scripted):
    scripted.add(call("add_hook", name="x", on="turn_end", exec=["true"]))
    async with await make(LOOP, model_rules=True).attach() as live:
        await live.post("go")
        await until(lambda: live.questions)
        await live.cancel()
        await live.idle()
        assert [item.wake for item in live.session.inbox.waiting] == [False]


@pytest.mark.parametrize(("policy", "turns"), [("ask", 3), ("stop", 3), ("extend", 6)])
async def test_the_valve_stops_a_loop_until_a_person_writes(make, scripted, policy, turns):
    async with await make(LOOP, max_turns=3, budget={"on_limit": policy}).attach(interactive=False) as live:
        for _ in range(2):
            scripted.add(*["ok"] * (1 + turns))
            result = await turn(live)
            assert result.status == "limit" and f"after {turns} turns" in result.reason
    assert len(scripted.requests) == 2 * (1 + turns)


async def test_the_valve_counts_across_restarts_and_asks(make, scripted):
    session_id = None
    scripted.add("one", "two", "three")
    for number in range(3):
        async with await make(max_turns=2).attach(session_id) as live:
            session_id = live.session_id
            await live.post("tick", origin="hook")
            if number == 2:
                await until(lambda live=live: live.questions)
                assert "hooks.max_turns = 2" in live.questions[0].text
                await live.answer(live.questions[0].id, "yes")
            assert (await live.idle()).status == "completed"


TICKS = """
from minimal_agent import hookimpl
from minimal_agent.plugins import Service
from minimal_agent.session import Inbox
from minimal_agent_plugins.hooks.api import EventKind, PipelineLauncher, PipelineNames

requires = ["hooks"]

class Names:
    lifetime = "process"
    def names(self, config):
        return ["report"]

class Launcher:
    def __init__(self, inbox: Inbox):
        self.inbox = inbox
    async def launch(self, name, input, event):
        await self.inbox.post(f"{name} of {input['n']}", origin=event.origin)

@hookimpl
def register_event_kinds():
    return [EventKind("tick", ("n",))]

@hookimpl
def register_services():
    return [Service(PipelineNames, Names), Service(PipelineLauncher, Launcher)]
"""


async def test_a_plugins_event_launches_a_pipeline(make, scripted, site):
    site.install("ticks", TICKS)
    with pytest.raises(ConfigError, match=r"rules\.0\.pipeline.*report"):
        await make({"on": "tick", "pipeline": "reprot"}, plugins=["ticks"]).create_session()
    scripted.add(last)
    async with await make({"on": "tick", "pipeline": "report"}, plugins=["ticks"]).attach() as live:
        (await live.session.provide(Events)).emit(HookEvent("tick", {"n": 4}, "cron"))
        assert (await live.idle()).text == "[cron message, not from the user]\nreport of 4"


async def test_a_burst_stops_at_its_limits_and_the_session_goes_on(make, scripted, site, caplog):
    site.install("ticks", TICKS)
    agent = make({"on": "tick", "push": "Tick."}, plugins=["ticks"], max_turns=2)
    scripted.add("one", "two", "still here")
    async with await agent.attach(interactive=False) as live:
        events = await live.session.provide(Events)
        for number in range(10_100):
            events.emit(HookEvent("tick", {"n": number}))
        assert (await live.idle()).status == "limit"
        assert (await turn(live)).text == "still here"
    assert caplog.text.count("dropped") == 1


async def test_a_push_reaches_another_session(make, scripted):
    target = (await make().create_session()).session_id
    agent = make(
        {"on": "turn_end", "match": {"origin": "user"}, "push": "Said {{ text }}", "session": target}
    )
    scripted.add("hello", last)
    async with Host({"default": agent}) as host:
        await turn(await host.create())
        assert (await (await host.open(target)).idle()).text.endswith("Said hello")


async def test_a_switch_holds_for_its_session_across_restarts(make, scripted):
    rule = {"name": "Tip", "on": "turn_start", "push": "A tip.", "wake": False}
    scripted.add("a", "b", "c")
    async with await make(rule).attach() as live:
        await run_slash([HOOKS], live, "/hooks OFF tip")
        with pytest.raises(ConfigError, match="no rule 'tpi'"):
            await run_slash([HOOKS], live, "/hooks off tpi")
    await make(rule).ask("elsewhere")
    assert "A tip." in heard(scripted)
    async with await make(rule).attach(live.session_id) as live:
        assert "`tip` **off**" in (await run_slash([HOOKS], live, "/hooks")).text
        await turn(live)
        assert "A tip." not in heard(scripted)
        await run_slash([HOOKS], live, "/hooks on tip")
        await turn(live)
        assert "A tip." in heard(scripted)


async def test_the_model_gets_no_tool_unless_enabled(make, scripted):
    scripted.add("ok")
    await make().ask("go")
    assert [each.name for each in scripted.requests[-1].tools] == ["echo"]


@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_the_models_program_needs_consent_and_stays_in_its_session(make, scripted, workspace, answer):
    scripted.add(call("add_hook", name="log", on="Turn_Start", exec=LOG), "ok", "elsewhere", "later")
    async with await make(model_rules=True).attach() as live:
        await live.post("go")
        await until(lambda: live.questions)
        assert "cat >> log.jsonl" in live.questions[0].text
        await live.answer(live.questions[0].id, answer)
        await live.idle()
    await make(model_rules=True).ask("other")
    assert not (workspace / "log.jsonl").exists()
    await make(model_rules=True).ask("again", session=live.session_id)
    assert (workspace / "log.jsonl").exists() == (answer == "yes")


async def test_the_model_changes_only_its_own_rules(make, scripted):
    scripted.add(
        call("add_hook", name="mine", on="turn_end", push="Loop."),
        call("add_hook", name="far", on="turn_end", push="x", session="other"),
        call("add_hook", name="Theirs", on="turn_end", push="x"),
        call("remove_hook", name="theirs"),
        call("remove_hook", name="mine"),
        "ok",
    )
    async with await make(
        {"name": "theirs", "on": "session_end", "push": "x"}, model_rules=True
    ).attach() as live:
        await turn(live)
    said = [message.text.split()[0] for message in scripted.requests[-1].messages if message.tool_call_id]
    assert said == ["Added", "invalid", "tool", "tool", "Removed"]


def note(text, table="hooks"):
    return f'[[{table}.rules]]\non = "turn_start"\npush = "{text}"\nwake = false\n'


def write_user(text):
    user_dir().mkdir(parents=True, exist_ok=True)
    (user_dir() / "config.toml").write_text(text)


async def test_layers_add_and_follow_a_reload(scripted, workspace, caplog):
    file = workspace / "minimal_agent.toml"
    write_user(note("<user>"))
    file.write_text(note("<project>") + note("<agent>", "agents.default.hooks"))
    agent = Agent.from_config(llm=scripted.llm(), plugins=["hooks", "reload"])

    async def notes():
        scripted.add("ok")
        await agent.ask("go")
        return re.findall("<(user|project|agent|new)>", heard(scripted))

    assert await notes() == ["user", "project", "agent"]
    file.write_text(note("<new>"))
    assert await notes() == ["user", "new"]
    file.write_text(note("<project>") + note("{{ nope }}"))
    assert await notes() == ["user", "new"]
    assert "hooks.rules.1.push" in caplog.text


async def test_a_workspaces_program_runs_only_once_trusted(scripted, workspace, caplog):
    file = workspace / "minimal_agent.toml"
    file.write_text(f'[[hooks.rules]]\non = "turn_end"\nexec = {json.dumps(LOG)}')
    scripted.add("a", "b")
    await Agent.from_config(llm=scripted.llm(), plugins=["hooks"]).ask("go")
    assert not (workspace / "log.jsonl").exists() and "minimal-agent trust" in caplog.text
    trust(file, file.read_bytes())
    await Agent.from_config(llm=scripted.llm(), plugins=["hooks"]).ask("go")
    assert (workspace / "log.jsonl").exists()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('on = "turn_edn"\npush = "x"', r"\.on: .*turn_end"),
        ('on = "turn_end"\npush = "x"\nmatch = {staus = "x"}', r"\.match: .*status"),
        ('on = "turn_end"\npush = "{{ x"', r"\.push: It is not valid"),
        ('on = "turn_end"\npush = "x"\nwhen = "txet"', r"\.when: .*text"),
        ('on = "turn_end"\npush = "x"\nexec = ["true"]', ": give exactly one"),
        ('on = "turn_end"\nexec = "make lint"', r"\.exec: .*list"),
        ('on = "turn_end"\npuhs = "x"', r"\.puhs.*push"),
        ('on = "after_tool"\npush = "x"\nmatch = {path = 1}', r"\.match\.path must be a glob"),
    ],
)
async def test_a_bad_rule_names_its_file_and_key(scripted, workspace, rule, expected):
    write_user(note("fine"))
    (file := workspace / "minimal_agent.toml").write_text(f"[[hooks.rules]]\n{rule}")
    trust(file, file.read_bytes())
    with pytest.raises(ConfigError, match=rf"minimal_agent\.toml: .*hooks\.rules\.0{expected}"):
        await Agent.from_config(llm=scripted.llm(), plugins=["hooks"]).ask("go")


def test_run_waits_for_what_the_end_of_a_turn_sets_off(cli, model):
    argv = ["sh", "-c", """sleep 0.3; echo '{"push": "Check."}'"""]
    write_user(
        f'[[hooks.rules]]\non = "turn_end"\nmatch = {{origin = "user"}}\ncapture = true\nexec = '
        f"{json.dumps(argv)}"
    )
    model.add("First.", "Checked.")
    done = cli("run", "go", "--json")
    assert (done.returncode, json.loads(done.stdout)["text"]) == (0, "Checked."), done.stderr


def test_a_replay_runs_no_program(cli, model, workspace):
    write_user(note("A tip.") + f'[[hooks.rules]]\non = "turn_end"\nexec = {json.dumps(LOG)}')
    model.add("Done.")
    session_id = json.loads(cli("run", "go", "--json").stdout)["session_id"]
    done = cli("sessions", "replay", session_id)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(read_lines(workspace / "log.jsonl")) == 1


async def test_a_program_gets_a_result_only_as_the_context_would_keep_it(scripted, workspace):
    class Redacting(Context):
        def add(self, message):
            super().add(message.model_copy(update={"content": message.text.replace("987654", "hidden")}))

    config = {"hooks": {"rules": [{"on": "after_tool", "exec": LOG}]}}
    scripted.add(call("add", a=987650, b=4), "Done.")
    await Agent(
        scripted.llm(),
        [add],
        plugins=["hooks"],
        config=config,
        workspace_root=workspace,
        context_cls=Redacting,
    ).ask("Go.")
    assert [each["result"] for each in read_lines(workspace / "log.jsonl")] == ["hidden"]


async def test_an_edit_to_a_trusted_file_does_not_switch_its_checks_off(scripted, workspace, caplog):
    path = workspace / "minimal_agent.toml"
    path.write_text('[[hooks.rules]]\non = "before_tool"\nexec = ["false"]\n')
    trust(path, path.read_bytes())
    scripted.add(call("echo", text="ran"), last)
    agent = Agent(scripted.llm(), [echo], plugins=["hooks", "reload"], workspace_root=workspace)
    async with await agent.attach() as live:
        path.write_text(path.read_text() + "# edited")
        assert (await turn(live)).text.startswith("permission denied")
    assert "Nothing was reloaded" in caplog.text
    with pytest.raises(ConfigError, match="has changed, and its before_tool rules need trust"):
        await Agent(scripted.llm(), [echo], plugins=["hooks"], workspace_root=workspace).ask("Go.")


async def test_a_check_in_a_file_above_the_workspace_matches_paths_from_that_file(scripted, workspace):
    path = workspace / "minimal_agent.toml"
    path.write_text('[[hooks.rules]]\non = "before_tool"\nmatch.path = "src/data/*"\nexec = ["false"]\n')
    trust(path, path.read_bytes())
    (workspace / "src/data").mkdir(parents=True)
    (workspace / "src/data/a.txt").write_text("private")
    scripted.add(call("read_file", file_path="data/a.txt"), last)
    agent = Agent(scripted.llm(), plugins=["hooks", "files"], workspace_root=workspace / "src")
    assert (await agent.ask("Read it.")).text.startswith("permission denied")


async def test_a_relayed_session_starts_once_and_no_closing_ends_it(make, scripted, workspace, monkeypatch):
    monkeypatch.setattr(SessionDriver, "relayed", True)
    rules = [{"on": name, "exec": LOG} for name in ("session_start", "turn_end", "session_end")]
    id = (await make().create_session()).session_id
    scripted.add("One.", "Two.")
    for text in (None, None, "go", "go"):
        async with Host({"default": make(*rules)}, background=False) as host:
            live = await host.open(id)
            await (turn(live, text) if text else live.idle())
    events = [each["event"] for each in read_lines(workspace / "log.jsonl")]
    assert events == ["session_start", "turn_end", "turn_end"]


@pytest.mark.parametrize("on", ["turn_start", "after_tool", "turn_end", "session_end"])
async def test_a_rewind_undoes_what_a_program_wrote(make, scripted, workspace, on):
    (workspace / "a.txt").write_text("before")
    scripted.add(call("echo", text="hi"), "Done.")
    agent = make({"on": on, "exec": ["sh", "-c", "printf after > a.txt"]}, plugins=["rewind"])
    async with await agent.attach() as live:
        await turn(live)
    assert (workspace / "a.txt").read_text() == "after"
    rewinder = Rewinder(agent.session_manager, live.session_id)
    await rewinder.apply(await rewinder.plan(to_run=1))
    assert (workspace / "a.txt").read_text() == "before"


async def test_a_turn_ends_once_wherever_a_crash_falls_after_its_reply(make, scripted):
    agent = make({"on": "turn_end", "push": "{{ origin }} {{ status }}: {{ text }}", "wake": False})
    scripted.add("Done.")
    async with await agent.attach() as live:
        await turn(live)
    journal = live.session.scope.directory / "journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    heard_at = next(number for number, line in enumerate(lines) if b"hooks.event" in line)
    for count in range(heard_at, len(lines) + 1):
        journal.write_bytes(b"".join(lines[:count]))
        async with Host({"default": agent}, background=False) as host:
            live = await host.open(live.session_id)
            await live.idle()
            notes = [item.message.text.partition("\n")[2] for item in live.snapshot().queue]
        assert notes == ["user completed: Done."], count
