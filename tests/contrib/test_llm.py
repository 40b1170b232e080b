import sqlite3
import threading
from contextlib import closing

import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.testing import ScriptedModel, call
from tests.support import tool_results

PLUGIN = """
import asyncio
import llm

class Counter(llm.Toolbox):
    def __init__(self, start: int):
        self.count = start

    def prepare(self):
        self.add_tool(shout)

    async def add(self, llm_tool_call) -> int:
        "Count one more."
        await asyncio.sleep(0)
        self.count += 1
        return llm.ToolOutput(self.count, [llm.Attachment(type="image/png", content=b"png")])

def shout(text: str):
    "Say it loudly."
    return text.upper()

def fail():
    raise ValueError("no luck")

def bad_schema(value: "Missing"): ...

@llm.hookimpl
def register_tools(register):
    register(bad_schema)
    register(Counter)
    register(fail)
    register(shout, name="yell")
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    folder = tmp_path / "llm-site"
    info = folder / "made_up-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: made-up\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[llm]\nbroken = llm_absent\nmade = llm_made\nagain = llm_again\n")
    (folder / "llm_made.py").write_text(PLUGIN)
    (folder / "llm_again.py").write_text(
        "import llm\n@llm.hookimpl\ndef register_tools(register):\n    register(lambda: 1, name='yell')"
    )
    monkeypatch.syspath_prepend(folder)


async def test_a_real_toolbox_bound_to_its_thread_works_from_settings_alone(user_settings, workspace):
    with closing(sqlite3.connect(workspace / "shop.db")) as db:
        db.executescript("create table fruit(name); insert into fruit values ('quince')")
    user_settings.write_text(
        '[llm-tools.tools.SQLite]\narguments = {path = "shop.db"}\nread_only = ["*_query"]\n'
    )
    script = [call("SQLite_query", sql="select * from fruit"), call("SQLite_schema"), "Done."]
    with ScriptedModel(script) as model:
        async with Agent(model.llm(), plugins=["llm-tools"]) as agent:
            rows, schema = tool_results(await agent.ask("Look."))
    assert '[{"name": "quince"}]' in rows
    assert "<external" in model.requests[1].messages[-1].text
    assert schema.startswith("permission denied")
    for thread in threading.enumerate():
        if thread.name == "llm-toolbox":
            thread.join()


async def test_each_session_has_its_own_toolbox(plugins):
    from agent_llm import from_llm

    script = [call("Counter_add"), call("Counter_add"), call("shout", text="hi"), "Done."]
    with ScriptedModel(script * 2) as model:
        agent = Agent(model.llm(), plugins=[from_llm("Counter", arguments={"start": 40})])
        for _ in range(2):
            first, second, shouted = tool_results(await agent.ask("Go.", permission_callback=lambda *_: True))
            assert "[41, " in first
            assert '[42, "<image attached below>"]' in second
            assert "HI" in shouted


async def test_what_is_broken_costs_only_itself(plugins, caplog):
    tools = {
        "counter": {"name": "Counter"},
        "yell": {},
        "loud": {"name": "made:yell", "read_only": True},
        "fail": {"read_only": True},
    }
    with ScriptedModel([call("fail"), call("yell", text="hi"), "Done."]) as model:
        agent = Agent(model.llm(), plugins=["llm-tools"], config={"llm-tools": {"tools": tools}})
        failed, shouted = tool_results(await agent.ask("Go."))
    assert "no luck" in failed
    assert "HI" in shouted
    for said in ("plugin broken is left out", "'Missing'", "argument: 'start'", "Several llm plugins"):
        assert said in caplog.text


def test_a_mistake_in_code_is_an_error(plugins):
    from agent_llm import from_llm

    with pytest.raises(ConfigError, match="Counter"):
        from_llm("Countr")
    with pytest.raises(ConfigError, match="Only a toolbox"):
        from_llm("fail", arguments={"a": 1})


async def test_a_cloned_file_adds_no_tool(cloned_settings):
    cloned_settings.write_text("[llm-tools.tools.llm_time]\nread_only = true\n")
    with ScriptedModel([call("llm_time"), "Done."]) as model:
        [refused] = tool_results(await Agent(model.llm(), plugins=["llm-tools"]).ask("Go."))
    assert "unknown tool" in refused
