"""Whose a session is, in Python and on the command line."""

import re

import pytest

from minimal_agent import Agent, ConfigError, SessionManager, ToolContext, tool
from minimal_agent.audit import verify_session
from minimal_agent.session import SessionNotFoundError
from minimal_agent.testing import call
from minimal_agent_plugins.replay.player import replay
from tests.support import add


def stored(owner=None, manager=None):
    return (manager or SessionManager()).create_session(model="m", backend="b", owner=owner).session_id


def ids(owner, manager=None):
    return {meta.session_id for meta in (manager or SessionManager()).list_sessions(owner=owner)}


@pytest.mark.parametrize("other", ["bob", None])
async def test_another_owners_session_is_not_found_in_the_words_for_one_that_does_not_exist(scripted, other):
    scripted.add("Hello.", "Again.")
    agent = Agent(scripted.llm())
    manager = agent.session_manager
    hers = (await agent.ask("Hi", owner="alice")).session_id
    assert re.search("[0-9a-f]{32}$", hers)

    async def blocking(method, session_id):
        return method(session_id, owner=other)

    ways = [
        lambda id: agent.ask("Hi", session=id, owner=other),
        lambda id: agent.load_session(id, owner=other),
        lambda id: agent.load_session(id, owner=other, adopt=True),
        lambda id: agent.resume_session(id, owner=other),
        lambda id: agent.attach(id, owner=other),
        lambda id: agent.answer(id, "q", "yes", owner=other),
        lambda id: blocking(manager.read_meta, id),
        lambda id: blocking(manager.read_messages, id),
        lambda id: blocking(manager.open_session, id),
        lambda id: blocking(manager.delete_session, id),
    ]
    for way in ways:
        words = set()
        for session_id in (hers, "20200101-000000-0000"):
            with pytest.raises(SessionNotFoundError) as raised:
                await way(session_id)
            words.add(str(raised.value).replace(session_id, "ID"))
        assert len(words) == 1
    assert await agent.list_sessions(owner=other) == []
    assert [meta.session_id for meta in await agent.list_sessions(owner="alice")] == [hers]
    assert (await agent.ask("More", session=hers, owner="alice")).text == "Again."


async def test_an_open_session_refuses_another_owners_name(scripted):
    agent = Agent(scripted.llm())
    async with await agent.create_session(owner=7) as session:
        assert session.owner == session.view.owner == "7"
        with pytest.raises(SessionNotFoundError):
            await agent.ask("Hi", session=session, owner=8)


@pytest.mark.parametrize("owner", ["", " ", "a\0", "a" * 257, True, 1.0, b"alice", {"id": 1}, object()])
async def test_what_names_nobody_is_refused_before_anything_is_stored(scripted, owner):
    with pytest.raises(ConfigError, match="An owner"):
        await Agent(scripted.llm()).ask("Hi", owner=owner)
    assert SessionManager().list_sessions() == []


async def test_agents_that_a_tool_asks_work_for_the_same_owner(scripted):
    seen = []

    @tool
    def whose(ctx: ToolContext) -> str:
        seen.append(ctx.session.owner)
        return "noted"

    inner = Agent(scripted.llm(), [whose])

    @tool
    async def consult(ctx: ToolContext) -> str:
        await inner.ask("In a session of its own")
        with ctx.session.spawn(spawned_by="consult", task="t") as scope:
            await inner.ask("As a sub-agent", session=inner.new_context(scope))
        return "done"

    scripted.add(call("consult"), call("whose"), "a", call("whose"), "b", "Done.")
    await Agent(scripted.llm(), [consult]).ask("Go", owner="alice")
    assert seen == ["alice", "alice"] and len(ids("alice")) == 2 and ids(None) == set()


def test_an_owners_list_reads_no_other_session(monkeypatch):
    manager = SessionManager()
    hers = {stored("alice", manager) for _ in range(2)}
    for owner in ("bob", None, "../alice"):
        stored(owner, manager)
    opened, plain = set(), manager.store.open
    monkeypatch.setattr(manager.store, "open", lambda base, id: opened.add(id) or plain(base, id))
    assert ids("alice", manager) == hers and opened <= hers


async def test_an_assignment_is_on_the_record_and_outlasts_damage_to_the_metadata(scripted):
    scripted.add("Hello.")
    agent = Agent(scripted.llm())
    manager, session_id = agent.session_manager, (await agent.ask("Hi")).session_id
    manager.assign(session_id, "alice")
    assert verify_session(manager.base_dir / session_id).ok
    (manager.base_dir / session_id / "session.json").write_text("{")
    assert (ids("alice"), ids(None)) == ({session_id}, set())


async def test_an_owners_session_replays(scripted, workspace):
    scripted.add(call("add", a=1, b=2), "3")
    agent = Agent(scripted.llm(), [add], plugins=["standard"], workspace_root=workspace)
    result = await agent.ask("1 + 2?", owner="alice")
    assert (await replay(agent, agent.session_manager.records(result.session_id))).ok


def test_the_command_assigns_stored_sessions(tmp_path):
    from click.testing import CliRunner

    from minimal_agent_plugins.commands.sessions.commands import sessions

    def run(*words):
        return CliRunner().invoke(sessions, words)

    first, second, third, his = stored(), stored(), stored(), stored("bob")
    assert run("assign", first, "nothing", "--owner", "alice").exit_code and ids("alice") == set()
    assert run("assign", first).exit_code == run("assign", "--owner", "alice").exit_code == 2
    assert run("assign", first, "--owner", "alice").exit_code == 0
    assert "Gave 2 session(s)" in run("assign", "--all", "--owner", "carol").output
    assert (ids("alice"), ids("carol"), ids("bob"), ids(None)) == ({first}, {second, third}, {his}, set())
    assert run("assign", his, "--no-owner").exit_code and ids("bob") == {his}
    assert run("assign", his, "--no-owner", "--yes").exit_code == 0 and ids(None) == {his}
    listed = run("list", "--owner", "alice").output
    assert "OWNER" in listed and first in listed and second not in listed
    elsewhere = SessionManager(base_dir=tmp_path)
    kept = stored(manager=elsewhere)
    run("assign", "--all", "--owner", "alice", "--sessions-dir", str(tmp_path))
    assert ids("alice", elsewhere) == {kept}
