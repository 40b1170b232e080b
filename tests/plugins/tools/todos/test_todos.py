import asyncio
import json

from minimal_agent import Agent
from minimal_agent.session import before_run
from minimal_agent.testing import call
from minimal_agent_plugins.compaction.api import compact
from minimal_agent_plugins.tools.files.api import FileEdited
from minimal_agent_plugins.tools.todos.api import Todos, TodosChanged
from minimal_agent_plugins.tools.todos.reminder import HEADING


def listed(**statuses):
    return [{"content": content, "status": status} for content, status in statuses.items()]


FIRST, SECOND = listed(find="in_progress", mend="pending"), listed(find="completed", mend="in_progress")


async def start(model, workspace):
    agent = Agent(model.llm(), plugins=["todos", "compaction", "files"], workspace_root=workspace)
    return agent, await agent.create_session()


async def test_front_ends_hear_of_the_list_and_of_each_edit(model, workspace):
    agent, session = await start(model, workspace)
    heard = []
    session.context.events.listen(heard.append)
    todos = [*SECOND, {"content": "[a](http://b)\nc"}]
    model.add(call("todo_write", todos=todos), call("write_file", file_path="f", content="a\n"), "ok")
    await agent.ask("Go.", session=session, permission_callback=lambda *_: True)
    changed, edited = (each for each in heard if isinstance(each, TodosChanged | FileEdited))
    assert changed.title == "To-do: 1 of 3 done"
    assert changed.markdown == "☑ ~~find~~  \n▶ **mend**  \n" + r"☐ \[a\]\(http\:\/\/b\) c"
    assert (edited.path, edited.diff, edited.created) == ("f", "@@ -0,0 +1 @@\n+a", True)


async def test_the_list_survives_a_reload_and_follows_a_rewind(model, workspace):
    agent, session = await start(model, workspace)
    for todos in (FIRST, SECOND):
        model.add(call("todo_write", todos=todos), "ok")
        await agent.ask("Go.", session=session)
    session = await agent.load_session(session.session_id)
    assert (await session.provide(Todos)).items == SECOND
    async with session.history.exclusive():
        session.history.rewind(before_run(session.history, 2))
    assert (await session.provide(Todos)).items == FIRST


async def test_after_a_compaction_the_model_still_has_the_list_and_the_prefix_holds(model, workspace):
    agent, session = await start(model, workspace)
    model.add(call("todo_write", todos=FIRST), "word " * 3000, "word " * 3000, "Notes.")
    await agent.ask("Go.", session=session)
    await agent.ask("More.", session=session)
    assert HEADING not in str(model.requests[-1]["messages"])
    await compact(agent, session)
    model.add(call("todo_write", todos=SECOND), "ok")
    await agent.ask("Go on.", session=session)
    before, after = (request["messages"] for request in model.requests[-2:])
    assert not any(each.get("tool_calls") for each in before)
    assert any(f"{HEADING}\n- [in_progress] find\n- [pending] mend" in each["content"] for each in before)
    assert after[: len(before)] == before


def test_run_shows_the_list_and_a_compacted_session_replays(cli, model, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    model.add(call("todo_write", todos=SECOND), "word " * 3000, "word " * 3000, "Notes.", "ok")
    done = cli("run", "Go.", "--json")
    assert "To-do: 1 of 2 done" in done.stderr
    session_id = json.loads(done.stdout)["session_id"]

    async def go_on():
        agent = Agent.from_config()
        session = await agent.resume_session(session_id)
        await agent.ask("More.", session=session)
        await compact(agent, session)
        await agent.ask("Go on.", session=session)

    asyncio.run(go_on())
    assert HEADING in str(model.requests[-1]["messages"])
    replayed = cli("sessions", "replay", session_id)
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
