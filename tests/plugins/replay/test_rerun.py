"""A stored run as a case, and run again in a scratch copy."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

from minimal_agent import Agent, ConfigError, Middleware, MinimalAgentError, SessionManager, tool
from minimal_agent.evals import Case, evaluate
from minimal_agent.session import SessionNotFoundError
from minimal_agent.testing import Reply, call
from minimal_agent_plugins.replay.api import add_case, rerun
from minimal_agent_plugins.replay.rerun.case_file import with_case
from tests.terminal import Terminal

KEY = "sk-" + "A1b2" * 8


@pytest.fixture(autouse=True)
def own_temp(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def tree(folder):
    return {str(each): each.read_bytes() for each in Path(folder).rglob("*") if each.is_file()}


def make(scripted, workspace, *tools, **permissions):
    config = {"permissions": {"mode": "auto", **permissions}}
    plugins = ["rewind", "files", "shell", "permissions"]
    return Agent(scripted.llm(), tools, plugins=plugins, workspace_root=workspace, config=config)


@pytest.fixture
async def edited(scripted, workspace):
    """Run 1 reads app.ini by its absolute path, and run 2 changes it."""
    Path("app.ini").write_text("port = 81\n")
    Path(".env").write_text("DB_PASSWORD=hunter2hunter2\n")
    agent = make(scripted, workspace)
    scripted.add(call("read_file", file_path=f"{workspace}/app.ini"), "81")
    first = await agent.ask(f"Which port is in {workspace}/app.ini?")
    scripted.add(call("write_file", file_path="app.ini", content="port = 82\n"), "Done.")
    await agent.ask("Make it 82.", session=first.session_id)
    return agent, first.session_id


async def test_a_rerun_shows_where_the_two_part_and_touches_nothing(edited, scripted, workspace):
    agent, id = edited
    before = tree(workspace)

    def write(request):
        path = next(each for each in request.messages if each.tool_calls).tool_calls[0].arguments["file_path"]
        assert not path.startswith(str(workspace))
        return call("write_file", file_path=path, content="port = 83\n")

    scripted.add(write, "It is 83.")
    report = await rerun(agent, id, 2)
    assert tree(workspace) == before
    assert Path(report.workspace, "app.ini").read_text() == "port = 83\n"
    assert not Path(report.workspace, ".env").exists()
    assert (report.differences, report.parts_at) == (["calls", "answer", "files"], 1)
    assert (report.original.tokens, report.rerun.tokens, report.started_with.source) == (30, 30, "snapshot")
    assert "app.ini: changed by both, with other content" in str(report)
    assert "- Done.\n+ It is 83." in str(report)


async def test_the_same_work_is_no_difference_even_in_the_mode_ask(edited, scripted, workspace):
    scripted.add(call("write_file", file_path="app.ini", content="port = 82\n"), "Done.")
    report = await rerun(make(scripted, workspace, mode="ask"), edited[1])
    assert report.differences == [] and [each.path for each in report.files] == ["app.ini"]


async def test_the_workspace_is_out_of_reach_even_with_a_yes(edited, scripted, workspace):
    async def yes(question):
        return "yes"

    before = tree(workspace)
    calls = [
        call("write_file", file_path=f"{workspace}/new", content="x"),
        call("run_shell", command=f"echo x > {workspace}/new", outside=[str(workspace)]),
        call("run_shell", command=f"echo x > {workspace}/new", write=True),
    ]
    scripted.add(Reply(calls=calls), "No.")
    report = await rerun(make(scripted, workspace, allow=["run_shell"]), edited[1], answerer=yes)
    assert tree(workspace) == before
    assert "leaves that folder alone" in report.rerun.calls[1].error


@pytest.mark.parametrize("needs_permission", [True, False])
async def test_an_outside_effect_is_asked_about_again(scripted, workspace, needs_permission):
    sent, asked = [], []

    @tool(needs_permission=needs_permission)
    def send(to: str) -> str:
        sent.append(to)
        return "sent"

    async def yes(question):
        asked.append(question.choices)
        return "yes"

    agent = make(scripted, workspace, send, allow=["send"])
    scripted.add(*[call("send", to="a"), "Sent."] * 3)
    id = (await agent.ask("Send it.")).session_id
    refused = await rerun(agent, id)
    assert sent == ["a"] and refused.parts_at == 1
    assert refused.rerun.calls[0].error.startswith("permission denied")
    assert (await rerun(agent, id, answerer=yes)).differences == []
    assert sent == ["a", "a"] and asked == [("yes", "no")]


async def test_a_sub_agent_stays_in_the_copy_and_counts_in_the_cost(scripted, workspace):
    sent = []

    @tool
    def send() -> str:
        sent.append(1)
        return "sent"

    agent = Agent(scripted.llm(), [send], plugins=["subagents"], workspace_root=workspace)
    scripted.add("Nothing.")
    id = (await agent.ask("Send it.")).session_id
    scripted.add(call("spawn_agents", agents=[{"task": "Send it."}]), call("send"), "Refused.", "No.")
    report = await rerun(agent, id)
    assert not sent and report.rerun.tokens == 60


async def test_the_agents_own_middleware_holds_under_another_model(scripted):
    class Shout(Middleware):
        async def wrap_model(self, request, call_next):
            async for chunk in call_next(request):
                yield chunk.model_copy(update={"text": chunk.text.upper()})

    agent = Agent(scripted.llm(), middleware=[Shout()])
    scripted.add("hi", "hi")
    report = await rerun(agent, (await agent.ask("Hello.")).session_id, llm=agent.llm.sibling("other"))
    assert (report.rerun.answer, report.rerun.model) == ("HI", "other")


async def test_an_agent_that_takes_over_is_asked_about_too(scripted, workspace):
    sent = []

    @tool
    def send() -> str:
        sent.append(1)
        return "sent"

    other = Agent(scripted.llm(), [send], name="mail", plugins=[])
    agent = Agent(scripted.llm(), handoffs=[other], workspace_root=workspace)
    scripted.add("Nothing.", lambda request: call(request.tools[0].name), call("send"), "Refused.")
    report = await rerun(agent, (await agent.ask("Send it.")).session_id)
    assert not sent and [bool(each.error) for each in report.rerun.calls] == [False, True]


async def test_runs_for_one_task_count_as_one(scripted, workspace):
    @tool(needs_permission=True)
    def send() -> str:
        return "sent"

    agent = make(scripted, workspace, send)
    scripted.add(call("send"), "Sent.")
    waiting = await agent.ask("Send it.", defer=True)
    await agent.answer(waiting.session_id, waiting.questions[0].id, "yes")
    added = await add_case(agent.session_manager, waiting.session_id, "evals.yaml", 2)
    assert added.case == {"name": "send-it", "task": "Send it.", "expect": added.case["expect"]}
    assert added.case["expect"]["contains"] == "Sent"


async def test_a_case_checks_the_arguments_of_effects_and_nothing_that_varies(scripted, workspace):
    numbers = iter(range(70, 99))

    @tool(read_only=True)
    def find(name: str) -> str:
        return f"ord_{next(numbers)}"

    @tool
    def refund(order: str, dollars: float, shop: str, why: str) -> str:
        return "ok"

    def script(order, dollars):
        refunding = call("refund", order=order, dollars=dollars, shop="1042", why="It came late")
        scripted.add(call("find", name="Ann"), refunding, f"Refunded {order} in full.")

    agent = make(scripted, workspace, find, refund)
    Path("evals.yaml").write_text("varies: ['ord_\\d+']\ncases: []\n")
    script("ord_70", 49.99)
    added = await add_case(agent.session_manager, (await agent.ask("Refund Ann.")).session_id, "evals.yaml")
    assert added.case["expect"] == {
        "contains": ["Refunded", "in full"],
        "called": ["find", {"refund": {"dollars": 49.99, "shop": "1042"}}],
    }
    for order, dollars, status in [("ord_71", 49.99, "passed"), ("ord_72", 4999, "failed")]:
        script(order, dollars)
        [attempt] = (await evaluate([Case("a", "Refund Ann.", added.case["expect"])], agent)).attempts
        assert attempt.status == status


async def test_a_case_has_the_files_and_the_conversation_of_the_time(edited, workspace, tmp_path):
    agent, id = edited
    before, file = tree(workspace), tmp_path / "suite" / "evals.yaml"
    added = await add_case(agent.session_manager, id, file, 2)
    assert tree(workspace) == before
    [case] = yaml.safe_load(file.read_text())["cases"]
    assert (case["task"], added.files.source) == ("Make it 82.", "snapshot")
    assert [each.read_text() for each in (file.parent / case["files"]).iterdir()] == ["port = 81\n"]
    history = json.loads((file.parent / case["history"]).read_text())
    assert [each["role"] for each in history] == ["user", "assistant", "tool", "assistant"]
    assert history[0]["content"] == "Which port is in ./app.ini?"


async def test_a_run_with_no_snapshot_says_where_its_files_are_from(edited, scripted, tmp_path):
    agent, id = edited
    scripted.add("82")
    await agent.ask("And now?", session=id)
    for run, source, text in ((1, "later snapshot", "port = 81\n"), (3, "workspace", "port = 82\n")):
        added = await add_case(agent.session_manager, id, tmp_path / "evals.yaml", run)
        assert added.files.source == source and "took no snapshot" in str(added)
        assert (tmp_path / added.case["files"] / "app.ini").read_text() == text


async def test_no_secret_and_no_link_out_gets_into_a_case(scripted, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2hunter2")
    code = "password = read_password_from_the_vault()\n"
    Path("conf.py").write_text(f"{code}a = '{KEY}'\nb = 'hunter2hunter2'\n")
    Path("inside").symlink_to(workspace / "conf.py")
    Path("outside").symlink_to(tmp_path)
    agent = make(scripted, workspace)
    scripted.add(call("read_file", file_path="conf.py"), "Read.", f"It is {KEY}")
    id = (await agent.ask("Read it.")).session_id
    await agent.ask("Is it hunter2hunter2?", session=id)
    for _ in range(2):
        added = await add_case(agent.session_manager, id, "evals.yaml")
    written = b"".join([*tree("evals.cases").values(), Path("evals.yaml").read_bytes()])
    assert KEY.encode() not in written and b"hunter2" not in written
    files = Path(added.case["files"])
    assert sorted(each.name for each in files.iterdir()) == ["conf.py", "inside"]
    assert (files / "inside").resolve() == (files / "conf.py").resolve()
    assert (files / "conf.py").read_text().startswith(code)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# keep",
        "cases:  # keep\n",
        "cases: []  # keep\n",
        "cases: [{name: a},]\n# keep\n",
        "cases:\n- name: a  # keep",
        "cases:\r\n    - name: a\r\n\r\n# keep\r\njudge: x\r\n",
        "---\ncases:\n  - name: é\n    task: |\n      # keep\n...\n",
    ],
)
def test_a_case_file_keeps_its_text(text):
    case = {"name": "no", "task": "a: b\n\n  # c\n", "expect": {"contains": "81"}}
    changed = with_case(text, case, "evals.yaml")
    assert yaml.safe_load(changed)["cases"][-1] == case
    rest = iter(changed)
    assert all(character in rest for character in text)
    assert "# keep\r\njudge" in changed or "judge" not in text


async def test_bad_input_changes_nothing(edited, workspace):
    agent, id = edited
    Path("bad.yaml").write_text("cases:\n  - a: [\n")
    before = tree(workspace)
    with pytest.raises(ConfigError, match=r"bad\.yaml, line 3"):
        await add_case(agent.session_manager, id, "bad.yaml")
    with pytest.raises(ConfigError, match="no run 9: this session has 2"):
        await rerun(agent, id, 9)
    with pytest.raises(SessionNotFoundError):
        await add_case(agent.session_manager, id, "evals.yaml", owner="bob")
    assert tree(workspace) == before


async def test_an_owner_gets_no_shared_files(scripted, workspace):
    Path("others.txt").write_text("x")
    agent = make(scripted, workspace)
    scripted.add("Hi.")
    id = (await agent.ask("Hello.", owner="ann")).session_id
    assert "files" not in (await add_case(agent.session_manager, id, "evals.yaml", owner="ann")).case


async def test_sessions_of_the_release(scripted, workspace, tmp_path):
    here = Path(__file__).parent
    shutil.copytree(here.parent / "rewind" / "first_format", tmp_path / "old" / "sample")
    shutil.copytree(here / "released" / "workspace-sources", tmp_path / "old" / "plain")
    manager = SessionManager(base_dir=tmp_path / "old")
    added = await add_case(manager, "sample", "evals.yaml")
    assert Path(added.case["files"], "gone.txt").read_text() == "saved\n"
    assert not Path(added.case["files"], ".flaskenv").exists()
    agent = Agent(scripted.llm(), session_manager=manager)
    with pytest.raises(MinimalAgentError, match="--no-files"):
        await rerun(agent, "plain")
    scripted.add("Other.")
    assert "answer" in (await rerun(agent, "plain", files=False)).differences


def test_the_commands(cli, model):
    Path("app.ini").write_text("port = 81\n")
    model.add(*[call("read_file", file_path="app.ini"), "81"] * 3)
    id = json.loads(cli("run", "Which port?", "--json").stdout)["session_id"]
    done = cli("sessions", "rerun", id, "--from-run", 1, "--model", "other", "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["differences"], report["rerun"]["model"]) == ([], "other")
    assert "Added the case which-port" in cli("sessions", "to-case", id).stdout
    done = cli("eval", "evals.yaml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_on_a_terminal_all_of_a_question_stays_behind_the_bar(cli, model):
    model.add("Nothing to do.", call("run_shell", command=f"echo {'word ' * 60}", outside=["~/notes"]), "No.")
    id = json.loads(cli("run", "Tidy up.", "--json").stdout)["session_id"]
    with Terminal(model.env, "sessions", "rerun", id, "--mode", "auto") as terminal:
        terminal.see("[yes / no]")
        rows = [row for row in terminal.text.splitlines() if "word" in row]
        assert len(rows) > 3 and all(row.startswith("  | ") for row in rows)
        terminal.type("no\n")
        terminal.see("+ No.")
