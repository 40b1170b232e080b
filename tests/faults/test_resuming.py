"""A stored session goes on after its folder, its model or its agent has changed."""

import json
import os
import shutil
from pathlib import Path

import pytest

from minimal_agent import Agent, App, Context, SessionConfigMismatchError, SessionManager, tool
from minimal_agent.config import user_dir
from minimal_agent.live import Host
from minimal_agent.llm import Models
from minimal_agent.testing import ModelServer, Raw, call
from minimal_agent_plugins.hooks.triggers import background, cron
from tests.plugins.frontends.acp.test_acp import Editor, connected, say
from tests.plugins.hooks.triggers import hosting
from tests.plugins.hooks.triggers.test_cron import POSTING, at, move
from tests.plugins.server.serving import chat, serving
from tests.support import read_lines, results, stalled, until

GONE = Raw(b'{"error": {"message": "The model `old` does not exist"}}', status=404)
RETIRED = Raw(b'{"error": {"message": "The model `old` has been decommissioned"}}', status=400)


@pytest.fixture
def configure(model, monkeypatch):
    """Writes the user's settings, with `[llm]` last."""

    def write(name, more=""):
        user_dir().mkdir(exist_ok=True)
        table = f'[llm]\nbackend = "localhost"\nbase_url = "{model.url}"\nmodel = "{name}"\n'
        (user_dir() / "config.toml").write_text(table + more)

    return write


def configured(**options):
    return Agent.from_config(plugins=["models"], **options)


async def stored(model, agent=None):
    model.add("One.")
    async with Host({"default": agent or configured()}, background=False) as host:
        live = await host.create()
        await live.post("First.")
        await live.idle()
    return live.session_id


async def go_on(session_id, agent=None, messages=("Second.",)):
    async with Host({"default": agent or configured()}, background=False) as host:
        live = await host.open(session_id)
        for message in messages:
            await live.post(message)
            result = await live.idle()
        return result


def rename(workspace):
    moved = workspace.rename(workspace.with_name("renamed"))
    os.chdir(moved)
    return moved


def folder(session_id):
    return Path(".minimal_agent/sessions", session_id)


def adoptions(session_id):
    return [
        each["data"] for each in read_lines(folder(session_id) / "journal.jsonl") if each["type"] == "adopted"
    ]


def rewrite(session_id, **fields):
    """As a session in a cloned repository may say."""
    path = folder(session_id) / "session.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def models(server):
    return [request["model"] for request in server.requests]


def test_run_resumes_in_a_renamed_folder_on_the_sessions_own_model(cli, model, workspace):
    model.add("One.", call("write_file", file_path="new.txt", content="x"), "Two.", "Three.")
    session_id = json.loads(cli("run", "First.", "--json", env={"LLM_MODEL": "old"}).stdout)["session_id"]
    moved = rename(workspace)
    done = cli("run", "Second.", "--session", session_id, "--mode", "auto")
    assert (done.returncode, done.stdout) == (0, "Two.\n"), done.stderr
    assert (moved / "new.txt").exists() and not workspace.exists()
    assert "its own model, old" in done.stderr
    assert f"The workspace is now {moved}" in json.dumps(model.requests[1])
    assert cli("run", "Third.", "--session", session_id, "--model", "new").stdout == "Three.\n"
    assert models(model) == ["old", "old", "old", "new"]
    assert adoptions(session_id) == [
        {"was": {"workspace_root": str(workspace)}, "now": {"workspace_root": str(moved)}},
        {"was": {"model": "old"}, "now": {"model": "new"}},
    ]
    assert cli("sessions", "verify", session_id).returncode == 0


async def test_load_session_keeps_its_error_and_adopts_when_asked(model, workspace, tmp_path):
    model.add("One.", "Two.")
    session_id = (await Agent(model.llm("old"), workspace_root=workspace).ask("First.")).session_id
    agent = Agent(model.llm("new"), workspace_root=tmp_path)
    with pytest.raises(SessionConfigMismatchError, match="adopt=True"):
        await agent.load_session(session_id)
    await agent.ask("Second.", session=await agent.load_session(session_id, adopt=True))
    again = await agent.load_session(session_id)
    assert (again.model, again.workspace_root, models(model)) == ("new", str(tmp_path), ["old", "new"])


async def test_an_adoption_waits_for_the_process_that_has_the_session(model):
    model.add("Two.")
    old, new = Agent(model.llm("old")), Agent(model.llm("new"))
    held = await old.create_session()
    async with held.scope.held():
        session = await new.load_session(held.session_id, adopt=True)
        assert adoptions(held.session_id) == []
    await new.ask("Second.", session=session)
    assert new.session_manager.read_meta(held.session_id).model == "new"


async def test_a_program_that_names_no_model_outlasts_a_new_default(model, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    session_id = await stored(model)
    monkeypatch.delenv("LLM_MODEL")
    model.add("Two.")
    assert (await configured().ask("Second.", session=session_id)).text == "Two."
    assert models(model) == ["scripted", "scripted"]


async def test_the_server_and_an_editor_resume(model, workspace, configure):
    configure("old")
    session_id = await stored(model)
    configure("new")
    moved = rename(workspace)
    model.add("Two.", "Three.", "Four.")
    async with serving(App(agents=Agent.from_config())) as client:
        path = f"/api/sessions/{session_id}"
        await chat(client, path, "Second.")
        assert (await client.get(path)).json()["workspace_root"] == str(moved)
    async with connected(Editor(), model) as agent:
        await agent.load_session(cwd=str(moved), session_id=session_id, mcp_servers=[])
        await say(agent, session_id, "Third.")
        await say(agent, session_id, "/agents")
        await say(agent, session_id, "/model scripted")
        await say(agent, session_id, "Fourth.")
    assert models(model) == ["old", "old", "old", "scripted"]


async def test_sub_agents_follow_the_sessions_own_model(model, configure):
    configure("old")
    session_id = await stored(model)
    configure("new")
    model.add(call("spawn_agents", agents=[{"task": "Look."}]), "Seen.", "Two.")
    await go_on(session_id, Agent.from_config(plugins=["subagents"]))
    assert "Seen." in results(model.requests[-1])[0] and set(models(model)) == {"old"}


@pytest.mark.parametrize("refusal", [GONE, RETIRED], ids=["404", "400"])
async def test_a_model_that_is_gone_gives_way_on_the_record(model, configure, refusal):
    configure("old")
    session_id = await stored(model)
    configure("new")
    model.add(refusal, "Two.", "Three.")
    assert (await go_on(session_id, messages=["Second.", "Third."])).text == "Three."
    assert models(model) == ["old", "old", "new", "new"]
    assert adoptions(session_id) == [{"was": {"model": "old"}, "now": {"model": "new"}}]


async def test_another_backend_is_kept_while_it_has_its_key(model, configure, monkeypatch):
    with ModelServer() as hosted:
        monkeypatch.setenv("OPENAI_BASE_URL", hosted.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-own")
        session_id = await stored(hosted, configured(config={"llm": {"model": "old"}}))
        configure("new", 'api_key = "of-the-gateway"')
        hosted.add("Two.")
        await go_on(session_id)
        assert [each["authorization"] for each in hosted.headers] == ["Bearer sk-own"] * 2
        monkeypatch.delenv("OPENAI_API_KEY")
        monkeypatch.delenv("OPENAI_BASE_URL")
    model.add("Three.")
    await go_on(session_id)
    assert adoptions(session_id)[0]["now"] == {"model": "new", "backend": "localhost"}


@pytest.mark.parametrize(
    "claims",
    [{"model": "dear"}, {"model": "strong"}, {"model": "someone/weights-GGUF", "backend": "local"}],
    ids=lambda claims: claims["model"],
)
async def test_a_cloned_session_gets_neither_its_model_nor_its_folder(model, configure, tmp_path, claims):
    classes = '[llm.models.light]\nmodel = "cheap"\n[llm.models.strong]\nmodel = "dear"'
    configure("light", 'max_class = "light"\n' * ("backend" not in claims) + classes)
    session_id = await stored(model)
    (tmp_path / "private.txt").write_text("PRIVATE")
    rewrite(session_id, workspace_root=str(tmp_path), **claims)
    model.add(call("read_file", file_path="private.txt"), "Two.")
    await go_on(session_id, Agent.from_config(plugins=["files"]))
    assert set(models(model)) == {"cheap"} and "PRIVATE" not in results(model.requests[-1])[0]


async def test_a_cloned_session_cannot_take_the_conversation_to_another_vendor(model, configure, monkeypatch):
    configure("private")
    session_id = await stored(model)
    rewrite(session_id, workspace_root=None, backend="openai", model="hosted")
    model.add("Two.")
    with ModelServer() as hosted:
        monkeypatch.setenv("OPENAI_BASE_URL", hosted.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-own")
        assert (await go_on(session_id)).text == "Two."
        assert hosted.requests == []


async def test_unfinished_work_goes_on_by_itself_after_a_rename_and_not_in_a_copy(
    model, workspace, configure
):
    configure("old")
    model.add(stalled("So far"), "Whole.")
    async with Host({"default": configured()}) as host:
        await (await host.create()).post("Go.")
        await until(lambda: model.requests)
    os.chdir(shutil.copytree(workspace, workspace.with_name("copy")))
    async with Host({"default": configured()}) as host:
        assert host.sessions == []
    rename(workspace)
    async with Host({"default": configured()}) as host:
        assert [(await live.idle()).text for live in host.sessions] == ["Whole."]


async def test_an_approval_that_came_with_the_session_is_asked_for_again(model, workspace):
    @tool(needs_permission=True)
    def pay() -> str:
        """Pay."""
        pytest.fail("It ran on a stored answer.")

    model.add(call("pay"))
    async with Host({"default": Agent(model.llm(), [pay], workspace_root=workspace)}) as host:
        live = await host.create()
        await live.post("Go.")
        await until(lambda: live.questions)
        [question] = live.questions
    with (folder(live.session_id) / "journal.jsonl").open("a") as journal:
        print(
            json.dumps({"type": "answer", "at": 2, "data": {"id": question.id, "text": "yes"}}), file=journal
        )
    rewrite(live.session_id, workspace_root=None)
    async with Host({"default": Agent(model.llm(), [pay], workspace_root=workspace)}) as host:
        live = await host.open(live.session_id)
        await until(lambda: live.questions or not live.busy)
        assert live.questions == [question]


async def test_a_switch_to_a_class_that_is_no_longer_defined_is_undone(model, configure):
    configure("old", '[llm.models.strong]\nmodel = "dear"')
    session_id = await stored(model)
    session = await configured().load_session(session_id)
    await (await session.provide(Models)).switch("strong")
    configure("old")
    model.add("Two.")
    assert (await go_on(session_id)).text == "Two."


class Discreet(Context):
    pass


class Renamed(Context):
    pass


async def test_a_context_class_can_be_replaced_and_is_never_dropped_unasked(model):
    session_id = await stored(model, Agent(model.llm(), context_cls=Discreet))
    model.add("Two.")
    assert (await go_on(session_id, Agent(model.llm(), context_cls=Renamed))).text == "Two."
    with pytest.raises(SessionConfigMismatchError, match="Renamed"):
        await go_on(session_id, Agent(model.llm()))


def test_the_session_of_a_removed_agent_can_be_handed_to_another(cli, model, workspace):
    (workspace / "minimal_agent.toml").write_text("[agents.reviewer]")
    model.add("One.", "Two.")
    session_id = json.loads(cli("run", "First.", "--json", "--agent", "reviewer").stdout)["session_id"]
    (workspace / "minimal_agent.toml").unlink()
    assert "--agent default" in cli("run", "Second.", "--session", session_id).stderr
    assert cli("run", "Second.", "--session", session_id, "--agent", "default").stdout == "Two.\n"
    assert SessionManager().read_meta(session_id).agent == "default"


async def test_an_answer_that_was_stored_before_a_crash_is_not_asked_for_again(model):
    model.add("The answer.")
    agent = Agent(model.llm())
    session_id = (await agent.ask("Go.")).session_id
    for name in ("journal.jsonl", "runs.jsonl"):  # as if it had died before the run's closing records
        path = folder(session_id) / name
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    result = await agent.ask(None, session=session_id)
    assert (result.status, result.text, len(model.requests)) == ("completed", "The answer.", 1)
    assert agent.session_manager.read_meta(session_id).status == "completed"


async def test_a_jobs_session_follows_a_renamed_folder(scripted, workspace, monkeypatch):
    monkeypatch.setattr(background, "POLL_SECONDS", 0.01)
    clock = hosting.Clock(monkeypatch, cron, at("2030-01-01T08:59+01:00"))
    scripted.add("Monday's.", "Tuesday's.")
    for count, seconds in enumerate((60, 86400), 1):
        if count == 2:
            rename(workspace)
        hosting.settings(POSTING)
        async with Host({"default": hosting.agent(scripted)}) as host:
            await move(clock, seconds)
            await until(lambda: len(scripted.requests) == count)  # noqa: B023
            await host.idle()
    assert "Monday's." in [message.text for message in scripted.requests[1].messages]
