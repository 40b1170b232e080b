"""`SessionManager.in_memory()`."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, SessionManager, ToolContext, tool
from minimal_agent.audit import verify_session
from minimal_agent.session import SessionNotFoundError
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent.testing.fixtures import StoreContract
from minimal_agent_plugins.budget.api import Ledger
from tests.support import collected, read_only

PROGRAM = Path(__file__).with_name("no_disk_program.py")


class TestMemoryStore(StoreContract):
    @pytest.fixture
    def store(self):
        return SessionManager.in_memory().store


def costly(manager, **budget):
    model = ScriptedModel(lambda request: Reply("Done.", usage=(3000, 10)))
    return Agent(
        model.llm(),
        prompt="Hi.",
        options={"max_tokens": 10},
        session_manager=manager,
        config={"budget": budget},
    )


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_everything_works_where_nothing_can_be_written():
    done = subprocess.run(read_only(sys.executable, PROGRAM), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "all worked\n"), done.stderr
    assert done.stderr.splitlines() == [
        f"Spent 6,020 tokens of budget.{cap}_tokens = 5000." for cap in ("run", "session")
    ]


def test_nothing_is_written_where_it_could_be(tmp_path):
    (empty := tmp_path / "empty").mkdir()
    places = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(empty))
    done = subprocess.run([sys.executable, PROGRAM], cwd=empty, env=os.environ | places, check=False)
    assert (done.returncode, list(empty.iterdir())) == (0, [])


async def test_a_lasting_cap_holds_for_all_agents_on_a_manager_and_says_what_it_counts(caplog):
    manager = SessionManager.in_memory()
    statuses = [(await costly(manager, daily_tokens=5000).ask("Go.")).status for _ in range(3)]
    assert statuses == ["completed", "completed", "limit"]
    assert caplog.text.count("budget.daily_tokens counts only their spend") == 1
    assert (await costly(SessionManager.in_memory(), daily_tokens=5000).ask("Go.")).status == "completed"


async def test_each_owner_keeps_their_own_cap_and_can_be_forgotten():
    agent = costly(SessionManager.in_memory(), owner_daily_tokens=3020)
    statuses = [(await agent.ask("Go.", owner=owner)).status for owner in ("ann", "ann", "bob")]
    assert statuses == ["completed", "limit", "completed"]
    await agent.forget("ann")
    assert [meta.owner for meta in agent.session_manager.list_sessions()] == ["bob"]


async def test_an_agent_that_another_managers_agent_asks_keeps_its_own_cap():
    inner = costly(SessionManager.in_memory(), daily_tokens=5000)

    @tool
    async def consult() -> str:
        return (await inner.ask("Go.")).status

    model = ScriptedModel([call("consult")] * 3 + ["Done."])
    await Agent(model.llm(), [consult], session_manager=SessionManager.in_memory()).ask("Go.")
    assert [message.text for message in model.requests[-1].messages if message.tool_call_id] == [
        "completed",
        "completed",
        "limit",
    ]


async def test_past_its_limit_it_drops_the_least_recently_used_with_their_accounts(caplog):
    manager = SessionManager.in_memory(max_bytes=100_000)
    agent = costly(manager, run_tokens=10_000)
    first, busy = (await agent.ask("Go.")).session_id, (await agent.ask("Go.")).session_id
    for _ in range(10):
        await agent.ask("x" * 20_000)
        await agent.ask("Again.", session=busy)
    assert verify_session(await agent.load_session(busy)).problems == []
    with pytest.raises(SessionNotFoundError):
        await agent.load_session(first)
    assert caplog.text.count("the least recently used are being dropped") == 1
    accounts = [f"session:{manager.base_dir}/{each}" for each in (first, busy)]
    standing = await agent.runtime.service(Ledger).standing(accounts)
    assert [standing[each].spent.tokens for each in accounts] == [0, 11 * 3010]


async def test_a_session_that_waits_for_an_answer_is_not_dropped_until_it_has_one():
    pay = tool(name="pay", needs_permission=True)(lambda: "Paid.")
    model = ScriptedModel(lambda request: call("pay") if request.messages[-1].text == "Pay." else "Fine.")
    agent = Agent(model.llm(), [pay], session_manager=SessionManager.in_memory(max_bytes=20_000))
    waiting = await agent.ask("Pay.", defer=True)
    await agent.ask("x" * 30_000)
    result = await agent.answer(waiting.session_id, waiting.questions[0].id, "yes")
    assert result.tool_calls[0].text == "Paid."
    await agent.ask("x" * 30_000)
    with pytest.raises(SessionNotFoundError):
        await agent.load_session(waiting.session_id)


@pytest.mark.parametrize("limit", [0, -1, "1 GB"])
def test_a_limit_must_be_a_size(limit):
    with pytest.raises(ConfigError, match="max_bytes"):
        SessionManager.in_memory(max_bytes=limit)


async def test_a_tools_folder_lasts_between_asks_and_goes_with_its_session():
    folders = []

    @tool
    def note(ctx: ToolContext) -> str:
        folders.append(ctx.session.state_dir)
        return "Noted."

    manager = SessionManager.in_memory()
    agent = Agent(ScriptedModel([call("note"), "Done."] * 2).llm(), [note], session_manager=manager)
    session_id = (await agent.ask("Go.")).session_id
    await agent.ask("Go.", session=session_id)
    assert folders[0] == folders[1] and folders[0].is_dir()
    manager.delete_session(session_id)
    gc.collect()
    assert not folders[0].exists()


async def test_the_sessions_end_with_their_manager():
    manager = SessionManager.in_memory()
    await costly(manager).ask("Go.")
    store = weakref.ref(manager.store)
    del manager
    await collected(store)
