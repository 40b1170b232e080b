import asyncio
import json
import sys
from textwrap import dedent

import pytest

from minimal_agent import Agent, ConfigError, PluginError, SessionManager, tool
from minimal_agent.bus import Event, RunEnded
from minimal_agent.testing import call
from tests.support import add

GOOD_TOOL = """
from minimal_agent import SessionView, hookimpl, tool

@tool
def extra() -> str:
    "Extra."

@hookimpl
def register_tools():
    return [extra]
"""


def steps(classes, services="[]"):
    return f"""
{dedent(classes)}
@hookimpl
def register_turn_steps(): return [Step]
@hookimpl
def register_services(): return {services}
"""


BROKEN = {
    "failed on import: ModuleNotFoundError": "import no_such_module",
    "failed on import: SystemExit": "raise SystemExit(3)",
    r"failed in register_consumers\(\): ZeroDivisionError": "@hookimpl\ndef register_consumers(): 1 / 0",
    "unknown hook 'register_tool'. Did you mean 'register_tools'": "@hookimpl\ndef register_tool(): ...",
    "without the @hookimpl": "def register_consumers(): ...",
    "failed to register": "@hookimpl\ndef register_consumers(config): ...",
    "returned str from register_projections": "@hookimpl\ndef register_projections(): return 'x'",
    "which has no gather": "@hookimpl\ndef register_context_sources(): return [extra]",
    "which is not a Provider": "@hookimpl\ndef register_providers(): return [len]",
    "no plugin provides Missing for the parameter 'it' of Step": steps("""
        class Missing: ...
        class Step:
            def __init__(self, it: Missing): ...
            def before_run(self): ...
    """),
    "A -> Step -> A is a cycle": steps(
        """
        class A:
            def __init__(self, step: "Step"): ...
        class Step:
            def __init__(self, a: A): ...
            def before_run(self): ...
    """,
        "[A, Step]",
    ),
    "its parameter 'session' belongs to a session": steps("""
        class Step:
            lifetime = "process"
            def __init__(self, session: SessionView): ...
            def before_run(self): ...
    """),
    "has requires = None": "requires = None",
    "needs a tuple of classes as its events": """
class Watcher:
    events = ("run.end",)
    async def consume(self, event): ...
@hookimpl
def register_consumers(): return [Watcher]
""",
    "needs hook API version 99": "api_version = 99",
    "requires the plugin 'absent', which is not installed": "requires = ['absent']",
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_plugin_is_named_and_leaves_nothing_behind(site, scripted, caplog, cause):
    site.install("broken", GOOD_TOOL + BROKEN[cause])
    with pytest.raises(PluginError, match=f"Plugin 'broken' .*{cause}"):
        Agent(scripted.llm(), plugins=["broken"])
    merely_found = Agent.from_config(llm=scripted.llm())
    assert "Plugin 'broken'" in caplog.text
    assert "extra" not in [each.name for each in merely_found.tools]
    assert all(each.plugin != "broken" for each in merely_found.runtime.container.components)


def test_list_shows_each_state_and_why(site, cli):
    site.install("fine", GOOD_TOOL)
    site.install("twin", GOOD_TOOL)
    site.install("crash", "1 / 0")
    site.install("idle", "open('imported', 'w')")
    rows = {
        row["name"]: row for row in json.loads(cli("plugins", "list", "--json", "--plugins", "-idle").stdout)
    }
    assert [rows[name]["state"] for name in ("fine", "twin", "crash", "idle")] == [
        "selected",
        "selected",
        "broken",
        "available",
    ]
    assert (rows["fine"]["contributes"], rows["fine"]["version"]) == ({"tools": ["extra"]}, "1.0")
    assert rows["twin"]["error"] is None and "ZeroDivisionError" in rows["crash"]["error"]


def test_what_a_plugin_prints_as_it_loads_stays_out_of_a_commands_output(site, cli, model):
    site.install("noisy", GOOD_TOOL + "print('hello')\n@hookimpl\ndef register_state(): print('again')")
    model.add("Fine.")
    done = cli("run", "go", "--json")
    assert json.loads(done.stdout)["text"] == "Fine." and "hello\nagain" in done.stderr


def test_a_found_plugin_that_is_not_set_up_yet_is_skipped(site, scripted, caplog):
    source = """
from pydantic import BaseModel
class Needed(BaseModel):
    url: str
@hookimpl
def register_services(): return [Needed]
"""
    site.install("hook", GOOD_TOOL + source)
    assert "hook" not in Agent.from_config(llm=scripted.llm()).runtime.plugins.names
    assert "needs a [hook] table" in caplog.text
    for asked in ({"plugins": ["hook"]}, {"config": {"hook": {"url": 3}}}):
        with pytest.raises(ConfigError, match=r"hook\.url"):
            Agent.from_config(llm=scripted.llm(), **asked)


def test_list_names_a_command_that_another_plugin_hides(site, cli):
    source = "import click\n@hookimpl\ndef register_commands(): return [click.Command('run')]"
    site.install("rival", GOOD_TOOL + source)
    assert "'rival' has a command 'run', and so does 'run'" in cli("plugins", "list").stdout


@pytest.mark.parametrize(
    ("left", "status", "cause"),
    [("[gone]\nx = 1", 0, "[gone] is ignored"), ('plugins = ["gone"]', 2, "No plugin or set")],
)
def test_list_works_with_an_uninstalled_plugins_settings_left_behind(cli, workspace, left, status, cause):
    (workspace / "minimal_agent.toml").write_text(left)
    done = cli("plugins", "list", "--json")
    assert done.returncode == status and cause in done.stderr and "gone" in done.stderr
    assert "shell" in [row["name"] for row in json.loads(done.stdout)]


def test_two_tools_with_one_name_get_their_plugins_prefixes(site, scripted):
    site.install("one", GOOD_TOOL)
    site.install("two", GOOD_TOOL)
    names = {each.name for each in Agent.from_config(llm=scripted.llm()).tools}
    assert {"one_extra", "two_extra"} <= names and "extra" not in names
    own = Agent(scripted.llm(), [tool(name="extra")(lambda: 1)], plugins=["one"])
    assert [each.name for each in own.tools] == ["extra", "one_extra"]


def test_plugins_that_are_not_selected_are_never_imported_and_add_no_tool(
    site, scripted, cli, model, workspace
):
    modules = [site.install(f"p{number}", GOOD_TOOL + "open('imported', 'w')") for number in range(100)]
    assert Agent(scripted.llm(), [add]).tools == [add]
    assert not set(modules) & set(sys.modules)
    (workspace / "minimal_agent.toml").write_text('plugins = ["standard"]')
    assert cli("trust", "--yes").returncode == 0
    model.add("ok")
    assert cli("run", "go").returncode == cli("--help").returncode == cli("plugins", "list").returncode == 0
    assert not (workspace / "imported").exists()


def test_sets_nest_subtract_and_pull_in_what_is_required(site, scripted, workspace):
    site.install("needy", "requires = ['shell']")
    (workspace / "minimal_agent.toml").write_text(
        '[plugin_sets]\nread = ["files"]\nmore = ["read", "subagents"]\nloop = '
        '["loop"]\n[agents.a]\nplugins = ["more", "-read"]'
    )

    def tools(*args, **options):
        return {each.name for each in Agent.from_config(*args, llm=scripted.llm(), **options).tools}

    assert tools("a") == {"spawn_agents"}
    assert tools("a", plugins=["needy"]) == {"run_shell", "shell_job"}
    with pytest.raises(PluginError, match="'shell', which is deselected"):
        tools(plugins=["needy", "-shell"])
    with pytest.raises(ConfigError, match="contains itself"):
        tools(plugins=["loop"])
    with pytest.raises(ConfigError, match="'files' has no settings"):
        tools(config={"files": {"x": 1}})


@pytest.mark.parametrize("hook", ["register_budget_gates", "register_tool_guards"])
async def test_a_gate_or_guard_that_raises_refuses(site, scripted, hook):
    site.install(
        "faulty",
        f"""
        from minimal_agent import hookimpl
        class Faulty:
            async def check(self, call): raise KeyError("oops")
            reserve = check
        @hookimpl
        def {hook}(): return [Faulty]
    """,
    )
    if hook == "register_tool_guards":
        scripted.add(call("add", a=1, b=1), lambda request: request.messages[-1].text)
    result = await Agent(scripted.llm(), [add], plugins=["faulty"]).ask("go")
    assert "Faulty failed" in (result.reason or result.text) and "oops" in (result.reason or result.text)


async def test_a_stuck_consumer_stalls_nothing_and_its_queue_is_bounded(scripted, tmp_path, caplog):
    release, seen = asyncio.Event(), []

    class Tick(Event):
        type, recorded = "tick", False

    class Stuck:
        events = (Tick,)

        async def consume(self, event):
            await release.wait()
            seen.append(event)

    scripted.add("done")
    agent = Agent(scripted.llm(), session_manager=SessionManager(base_dir=tmp_path, extra_sinks=[Stuck()]))
    session = await agent.create_session()
    for _ in range(25_000):
        session.context.events.emit(Tick())
    assert (await agent.ask("go", session=session)).text == "done"
    release.set()
    await session.aclose()
    assert len(seen) == 10_000 and "events behind" in caplog.text


def test_a_slow_consumer_gets_the_last_event_though_the_program_ends(scripted, tmp_path):
    seen = []

    class Slow:
        events = (RunEnded,)

        async def consume(self, event):
            await asyncio.sleep(0.2)
            seen.append(event.status)

    scripted.add("done")
    asyncio.run(
        Agent(scripted.llm(), session_manager=SessionManager(base_dir=tmp_path, extra_sinks=[Slow()])).ask(
            "go"
        )
    )
    assert seen == ["completed"]


async def test_a_sink_with_handle_gets_the_timeline(scripted, tmp_path):
    seen = []

    class Sink:
        def handle(self, envelope):
            seen.append(envelope.event.type)

    scripted.add("done")
    await Agent(scripted.llm(), session_manager=SessionManager(base_dir=tmp_path, extra_sinks=[Sink()])).ask(
        "go"
    )
    assert seen == ["session.created", "run.start", "call.request", "call.response", "run.end"]
