"""What a case and a rerun take from a run's outcome."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.evals import Case, evaluate, load_suite
from minimal_agent.testing import call
from minimal_agent_plugins.replay.api import add_case, rerun
from minimal_agent_plugins.replay.rerun.comparison import Call
from minimal_agent_plugins.replay.rerun.starter_checks import passing_command


def work(code):
    return [
        call("read_file", file_path="add.sh"),
        call("write_file", file_path="add.sh", content=code),
        call("run_shell", command="sh check.sh"),
        call("run_shell", command="git status --short add.sh"),
        "Fixed.",
    ]


@pytest.fixture
async def fixed(scripted, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("add.sh").write_text("echo $((2 - 1))\n")
    Path("check.sh").write_text('test "$(sh add.sh)" = 3\n')
    subprocess.run("git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a", shell=True)
    plugins, config = ["rewind", "files", "shell", "permissions"], {"permissions": {"mode": "auto"}}
    agent = Agent(scripted.llm(), plugins=plugins, workspace_root=workspace, config=config)
    scripted.add(*work("echo $((2 + 1))\n"))
    return agent, (await agent.ask("Fix it.")).session_id


async def test_a_case_fails_broken_code(fixed, scripted):
    agent, id = fixed
    case = (await add_case(agent.session_manager, id, "evals.yaml")).case
    assert (case["git"], case["expect"]["command"]) == (True, "sh check.sh")
    assert case["expect"]["files"] == {"add.sh": {"contains": ["echo $((2 + 1))"]}}
    for code, passes in (("echo $((2 + 1))\n", True), ("# echo $((2 + 1))\n", False)):
        scripted.add(*work(code))
        assert (await evaluate("evals.yaml", agent, fresh=True)).passed is passes


async def test_a_rerun_has_git_shows_results_and_ignores_later_files(fixed, scripted):
    agent, id = fixed
    await add_case(agent.session_manager, id, "evals.yaml")
    Path("mine.txt").write_text("later")
    scripted.add(*work("echo $((2 + 1))\n"), *work("echo 4\n"))
    same = await rerun(agent, id)
    assert same.differences == [] and [each.path for each in same.files] == ["add.sh"]
    broken = await rerun(agent, id)
    assert "results" in broken.differences and broken.other_results == [3]
    assert "passed in the original, exit status 1 in the rerun" in str(broken)


async def test_another_suites_files_stay_out_of_a_case(fixed, scripted):
    agent, id = fixed
    await add_case(agent.session_manager, id, "evals.yaml")
    Path("evals.recordings").mkdir()
    Path("evals.recordings/1.json").write_text("{}")
    Path("data.yaml").write_text("cases: [{expect: 1}]")
    scripted.add("Hi.")
    added = await add_case(agent.session_manager, (await agent.ask("Hello.")).session_id, "more.yaml")
    assert {each.name for each in Path(added.case["files"]).iterdir()} == {"add.sh", "check.sh", "data.yaml"}


def test_the_first_commit_is_always_the_same(tmp_path):
    Case("a", "b", {"contains": "c"}, files={"a": "b"}, git=True).write_files(tmp_path)
    log = subprocess.check_output(["git", "log", "--format=%an %at %cn %ct"], cwd=tmp_path, text=True)
    assert log == "Scratch 946684800 Scratch 946684800\n"
    with pytest.raises(ConfigError, match=r"already have a \.git"):
        Case("a", "b", {"contains": "c"}, git=True).write_files(tmp_path)
    (tmp_path / "bad.yaml").write_text("- task: a\n  git: maybe\n  expect: {contains: b}")
    with pytest.raises(ConfigError, match=r"line 2.*true or false"):
        load_suite(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("commands", "wanted"),
    [
        (["pytest -q 2>&1 | tail -5", "python app.py", "cat test_a.py"], "pytest -q"),
        (["cd a && npm test && git commit -m 'a; test'"], "cd a && npm test"),
        (["pytest", "sed -i s/a/b/ a.py"], None),
        (["sed -i s/a/b/ a.py; python3 -B check.py"], "python3 -B check.py"),
        (["python -m pip install pytest", "git status"], None),
    ],
)
def test_which_command_is_the_check(commands, wanted):
    calls = [Call("run_shell", {"command": each}, result="ok") for each in commands]
    assert passing_command(calls) == wanted
    assert passing_command([*calls, Call("edit_file", {})]) is None
    assert (
        passing_command([Call(each.name, each.arguments, result="[exit status 1]") for each in calls]) is None
    )
