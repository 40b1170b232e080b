"""The ledger, grants and memories as they were stored before there were owners. Never change the samples.

The ledger is its database's dump. In it and in the grants, WORKSPACE stands for the workspace's path.
"""

import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, tool
from minimal_agent.config import user_dir
from minimal_agent.testing import ScriptedModel, call
from minimal_agent_plugins.budget.api import Ledger
from minimal_agent_plugins.context.memory.api import Memories
from tests.support import tool_results

SAMPLES = Path(__file__).parent / "beside_sessions"
pay = tool(name="pay", needs_permission=True)(lambda: "paid")


def clerk(*steps, **arguments):
    llm = ScriptedModel([*steps, "Done."]).llm()
    return Agent(llm, [pay], name="clerk", plugins=["memory"], workspace_root=Path.cwd(), **arguments)


@pytest.fixture
def stored():
    def read(name):
        return (SAMPLES / name).read_text().replace("WORKSPACE", str(Path.cwd().resolve()))

    user_dir().mkdir(parents=True, exist_ok=True)
    (user_dir() / "grants.json").write_text(read("grants.json"))
    with closing(sqlite3.connect(user_dir() / "ledger.sqlite")) as database:
        database.executescript(read("ledger.sql"))
    shutil.copytree(SAMPLES / "memory", ".minimal_agent/memory")


async def test_they_open_as_the_shared_spaces_and_outlast_forgetting_an_owner(stored):
    steps = call("read_memory", name="deploys"), call("read_memory", name="own/tone"), call("pay")
    theirs = " ".join(tool_results(await clerk(*steps).ask("Go.", owner="ada")))
    assert not any(word in theirs for word in ("Tuesdays", "Briefly", "paid"))
    await clerk().forget("ada")

    agent = clerk(*steps)
    deploys, tone, payment = tool_results(await agent.ask("Go."))
    assert "On Tuesdays." in deploys and "Briefly." in tone and payment == "paid"
    ledger = agent.runtime.service(Ledger)
    assert (await ledger.standing(["agent:clerk"]))["agent:clerk"].spent.tokens == 3 * 60
    assert sum(each.spend.calls for each in await ledger.report(date.min)) == 3 * 4


async def test_a_store_of_memories_with_no_forget_method_works_until_it_must_forget():
    class Kept(Memories):
        def __init__(self):
            self.kept = {}

        def texts(self, workspace, agent, owner):
            return {} if agent else dict(self.kept)

        def change(self, workspace, agent, name, edit, owner):
            self.kept[name] = edit(self.kept.get(name))

    steps = call("remember", name="a", description="A", content="Apples."), call("read_memory", name="a")
    agent = clerk(*steps, services={Memories: Kept()})
    assert "Apples." in tool_results(await agent.ask("Go."))[1]
    with pytest.raises(ConfigError, match="Kept cannot delete"):
        await agent.forget("ada")
