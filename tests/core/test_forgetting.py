"""What belongs to an owner besides their sessions, and removing all of it."""

import asyncio
import json
import shutil
from datetime import date
from pathlib import Path

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, App, ConfigError, SessionBusyError, hookimpl, tool
from minimal_agent.cli import main, run_slash
from minimal_agent.plugins import owner_key
from minimal_agent.testing import ScriptedModel, call
from minimal_agent_plugins.budget.api import Amount, Ledger, owner_spend
from minimal_agent_plugins.permissions.api import Toggles
from minimal_agent_plugins.permissions.slash import COMMANDS
from tests.plugins.server.serving import new_session, serving
from tests.support import until

ALICE, BOB = "Zoë/../O'Hara", "zoë/../o'hara"
WORDS = {ALICE: "quokkaword", BOB: "wombatword", None: "numbatword"}
PLUGINS = ["memory", "files", "rewind"]
pay = tool(name="pay", needs_permission=True)(lambda: "paid")


def agent_for(*steps, tools=(pay,), plugins=PLUGINS, **options):
    model = ScriptedModel([*steps, "done"])
    return Agent(model.llm(), tools, plugins=plugins, workspace_root=Path.cwd(), **options)


async def seen(owner, *steps, **options):
    """All that the model is sent."""
    agent = agent_for(*steps, **options)
    await agent.ask("go", owner=owner)
    return "\n".join(each.text for each in agent.llm._provider.requests[-1].messages)


async def use_everything(owner):
    word = WORDS[owner]
    agent = agent_for(
        call("remember", name="note", description=word, content=f"old {word}"),
        call("remember", name="note", description=word, content=f"new {word}", replace=True),
        call("remember", name=f"own/{word}", description=word, content=word),
        call("search_memory", query=word),
        call("pay"),
    )
    async with await agent.attach(owner=owner) as live:
        await live.post(f"I am {word}")
        await until(lambda: live.questions)  # whoever said "always" before
        await live.answer(live.questions[0].id, "always")
        assert (await live.idle()).status == "completed"


def files_with(*texts):
    paths = [path for root in (Path.home(), Path.cwd()) for path in root.rglob("*")]
    contents = {path: bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in paths}
    return [path for path, data in contents.items() if any(text.encode() in data for text in texts)]


def traces_of(owner):
    return owner, json.dumps(owner)[1:-1], owner_key(owner), WORDS[owner]


async def forgetting_leaves_no_trace(find):
    for owner in WORDS:
        await use_everything(owner)
    agent = agent_for(plugins=[])  # it has neither memory nor search
    ledger, day = agent.runtime.service(Ledger), [f"day:{date.today()}"]
    before = await owner_spend(agent, BOB), await ledger.standing(day), await ledger.report(date.today())
    (session,) = agent.session_manager.list_sessions(owner=ALICE)
    assert find(WORDS[ALICE]) and find(owner_key(ALICE))
    assert await agent.forget(ALICE) == {
        "sessions": 1,
        "ledger accounts": 4,
        "grants": 1,
        "memories": 3,
        "search collections": 1,
    }
    assert find(*traces_of(ALICE), session.session_id) == []
    assert await agent.forget(ALICE) == {}
    assert (await owner_spend(agent, ALICE)).total == Amount()
    assert before == (
        await owner_spend(agent, BOB),
        await ledger.standing(day),
        await ledger.report(date.today()),
    )
    for owner in (BOB, None):
        text = await seen(owner, call("read_memory", name="note"), call("pay"))
        assert f"new {WORDS[owner]}" in text and "paid" in text
    assert "needs permission" in await seen(ALICE, call("pay"))


async def test_forgetting_leaves_no_byte_of_an_owner_and_all_of_the_rest():
    await forgetting_leaves_no_trace(files_with)


async def test_nobody_reaches_anothers_memories_or_grants():
    await use_everything(ALICE)
    await use_everything(None)
    text = await seen(
        BOB,
        call("read_memory", name="note"),
        call("search_memory", query="new note"),
        call("read_file", file_path=f".minimal_agent/owners/{owner_key(ALICE)}/memory/note.md"),
        call("grep", pattern="new", path=".minimal_agent/owners"),
        call("pay"),
    )
    assert not any(word in text for word in WORDS.values()) and "pay needs permission" in text
    async with await agent_for().attach(owner=BOB) as live:
        assert "Nothing is granted" in (await run_slash(COMMANDS, live, "/permissions")).text
        assert "Revoked 0" in (await run_slash(COMMANDS, live, "/permissions revoke all")).text
    async with await agent_for().attach(owner=ALICE) as live:
        shown = (await run_slash(COMMANDS, live, "/permissions")).text
    assert shown.count("always:") == 1 and "--" not in shown and str(Path.cwd()) not in shown


@pytest.mark.parametrize("permissions", [{}, {"mode": "read-only"}, {"deny": ["pay"]}, {"ask": ["pay"]}])
async def test_a_refusal_tells_an_owners_model_of_no_flag_or_setting(permissions):
    text = await seen(ALICE, call("pay"), config={"permissions": permissions}, prompt="Hi.", plugins=[])
    assert "pay" in text and not any(each in text for each in ("paid", "--", "permissions.", "callback"))


async def test_an_owner_switches_on_only_what_they_switched_off():
    async with await agent_for().attach(owner=ALICE) as live:
        toggles = await live.session.provide(Toggles)
        for typed in ("off pay", "on pay", "off pay"):
            await run_slash(COMMANDS, live, f"/tools {typed}")
            assert ("pay" in toggles.off) == typed.startswith("off")
        toggles.set("pay", on=False)
        await run_slash(COMMANDS, live, "/tools off pay")
        with pytest.raises(ConfigError, match="cannot be switched on"):
            await run_slash(COMMANDS, live, "/tools on pay")


@pytest.mark.parametrize("state", ["running", "asking", "deferred"])
async def test_a_session_under_way_is_stopped_and_removed(state):
    started = asyncio.Event()

    @tool(read_only=True)
    async def hang() -> None:
        """Never return."""
        started.set()
        await asyncio.Event().wait()

    agent = agent_for(call("hang" if state == "running" else "pay"), tools=[hang, pay])
    if state == "running":
        run = asyncio.create_task(agent.ask(WORDS[ALICE], owner=ALICE))
        await started.wait()
    elif state == "deferred":
        assert (await agent.ask(WORDS[ALICE], owner=ALICE, defer=True)).status == "waiting"
    else:
        live = await agent.attach(owner=ALICE)
        await live.post(WORDS[ALICE])
        await until(lambda: live.questions)
        await live.post(f"queued {WORDS[ALICE]}")
    assert (await agent.forget(ALICE))["sessions"] == 1
    if state == "running":
        assert (await run).status == "cancelled"
    await agent.aclose()
    assert files_with(*traces_of(ALICE)) == [] and len(agent.llm._provider.requests) == 1


async def test_a_served_session_is_gone_from_the_server_too():
    agent = agent_for(call("pay"))
    async with serving(App(agents=agent, auth=lambda: ALICE)) as client:
        session = await new_session(client)
        await client.post(f"{session}/queue", json={"message": WORDS[ALICE]})
        await until(lambda: agent.llm._provider.requests)
        assert (await agent.forget(ALICE))["sessions"] == 1
        for route in ("", "/queue", "/messages", "/questions"):
            assert (await client.get(session + route)).status_code == 404
    assert files_with(*traces_of(ALICE)) == []


async def test_a_session_that_another_holds_is_an_error_and_nothing_is_removed():
    agent = agent_for()
    lease = agent.session_manager.records((await agent.ask("hi", owner=ALICE)).session_id).lease()
    with pytest.raises(SessionBusyError):
        await agent.forget(ALICE, timeout=0)
    assert (await owner_spend(agent, ALICE)).total.tokens
    asyncio.get_running_loop().call_later(0.1, lease.release)
    assert (await agent.forget(ALICE, timeout=60))["sessions"] == 1


async def test_a_second_try_finishes_what_a_failure_or_a_crash_left():
    class Notes:
        failures = [OSError("disk")]

        @hookimpl
        def register_forgetters(self):
            return [self.forget]

        async def forget(self, request):
            if self.failures:
                raise self.failures.pop()
            return {"notes": len(request.sessions)}

    await use_everything(ALICE)
    agent = agent_for(plugins=[Notes()])
    with pytest.raises(OSError, match="disk"):
        await agent.forget(ALICE)
    (folder,) = agent.session_manager.base_dir.glob("2*")
    shutil.copytree(folder, folder.with_name("restored"))
    await agent.ask("again", owner=ALICE)
    folder.rename(folder.with_name(".deleted-0000"))  # as a crash in a deletion leaves it
    removed = await agent.forget(ALICE)
    assert removed["notes"] == removed["half-deleted sessions"] == removed["copies of sessions"] == 1
    assert files_with(*traces_of(ALICE)) == []


async def test_a_run_cannot_forget_its_own_owner_and_nobody_the_shared_space():
    @tool(read_only=True)
    async def erase() -> None:
        """Forget me."""
        await agent_for().forget(ALICE)

    assert "cannot forget its own owner" in await seen(ALICE, call("erase"), tools=[erase])
    for nobody in (None, ""):
        with pytest.raises(ConfigError):
            await agent_for().forget(nobody)


def test_the_command_asks_and_says_what_it_removed():
    asyncio.run(use_everything(ALICE))
    assert CliRunner().invoke(main, ["forget", ALICE]).exit_code and files_with(WORDS[ALICE])
    listed = CliRunner().invoke(main, ["grants", "list", "--owner", ALICE]).output
    assert "pay" in listed and owner_key(ALICE)[:8] in listed
    assert "memories: 3" in CliRunner().invoke(main, ["forget", ALICE, "--yes"]).output
    assert files_with(*traces_of(ALICE)) == []
    assert "Nothing here" in CliRunner().invoke(main, ["forget", ALICE, "--yes"]).output


async def test_being_forgotten_does_not_lift_an_owners_cap():
    agent = Agent(ScriptedModel(["Hello."]).llm(), config={"budget": {"owner_daily_tokens": 100_000}})
    await agent.ask("Hi.", owner=ALICE)
    await agent.forget(ALICE)
    spend = await owner_spend(agent, ALICE)
    assert (spend.today.tokens, spend.month.tokens, spend.total.tokens) == (15, 0, 0)
