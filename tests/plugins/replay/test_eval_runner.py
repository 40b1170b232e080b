"""Running cases: apart from the project and each other, under one cap, and again after an interruption."""

import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, Inject, SessionManager, tool
from minimal_agent.config import trust
from minimal_agent.evals import Case, Variant, evaluate, evaluate_sync
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent_plugins.frontends.run.latest import last_session
from minimal_agent_plugins.tools.files.write import WriteFile

OK = {"contains": "ok"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = (tmp_path / "project").resolve()
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def saying(text="ok"):
    return ScriptedModel(lambda _: text).llm()


def calling(name, /, **arguments):
    """Makes one call, and answers with its result."""

    def step(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call(name, **arguments)

    return ScriptedModel(step).llm()


def settings(project, text):
    path = project / "minimal_agent.toml"
    path.write_text(text)
    trust(path, path.read_bytes())


def wrote(outcome):
    return (outcome.workspace / "out.txt").exists()


def writer():
    return calling("write_file", file_path="out.txt", content="x")


def pinned_tool(project):
    return Agent(writer(), [WriteFile(project)], workspace_root=project)


def pinned_sub_agent(project):
    inner = Agent(writer(), [WriteFile()], name="inner", workspace_root=project, plugins=[])
    return Agent(calling("inner", task="Write."), [inner.as_tool()])


def handed_over(project):
    first = ScriptedModel([call("transfer_to_inner")]).llm()
    script = ScriptedModel([call("write_file", file_path="out.txt", content="x"), "Done."])
    return Agent(first, handoffs=[Agent(script.llm(), [WriteFile(project)], name="inner")])


def from_settings(project):
    return Variant("settings", model=writer())


def made_for_the_scratch(project):
    return lambda workspace: Agent(writer(), [WriteFile(workspace)], workspace_root=workspace)


@pytest.mark.parametrize(
    "make", [pinned_tool, pinned_sub_agent, handed_over, from_settings, made_for_the_scratch]
)
async def test_an_edit_goes_ahead_in_the_scratch_and_never_reaches_the_project(project, make):
    report = await evaluate([Case("edit", "Write.", wrote)], make(project))
    assert report.passed, report.attempts[0].text
    assert [each.name for each in project.iterdir()] == [".minimal_agent"]


async def test_memories_stay_in_the_scratch_which_is_then_removed(project):
    seen = []

    def remembered(outcome):
        seen.append(outcome.workspace)
        return (outcome.workspace / ".minimal_agent/memory/note.md").exists()

    llm = calling("remember", name="note", description="A note", content="Text.")
    agent = Agent(llm, plugins=["memory"], workspace_root=project)
    assert (await evaluate([Case("note", "Remember.", remembered)], agent)).passed
    assert not (project / ".minimal_agent/memory").exists()
    assert not seen[0].exists()


@pytest.mark.parametrize("make", [from_settings, made_for_the_scratch])
@pytest.mark.parametrize("rule", ['deny = [{path = "out.txt"}]', 'mode = "read-only"'])
async def test_the_projects_rules_hold(project, make, rule):
    settings(project, f"[permissions]\n{rule}")
    report = await evaluate([Case("edit", "Write.", wrote)], make(project))
    assert report.attempts[0].status == "failed"


@pytest.mark.parametrize(("rule", "runs"), [("", 0), ('mode = "auto"', 0), ('allow = ["send"]', 1)])
async def test_a_tool_with_outside_effects_needs_its_permission(project, rule, runs):
    sent = []

    @tool(needs_permission=True)
    def send() -> str:
        """Send it."""
        sent.append(1)
        return "ok"

    settings(project, f"[permissions]\n{rule}")
    await evaluate([Case("send", "Send.", OK)], Agent(calling("send"), [send]))
    assert len(sent) == runs


async def test_a_variant_changes_the_settings_of_an_agent_made_in_code():
    variant = Variant(
        "careful", Agent(writer(), [WriteFile()]), config={"permissions": {"mode": "read-only"}}
    )
    assert "read-only" in (await evaluate([Case("edit", "Write.", wrote)], variant)).attempts[0].text


async def test_a_team_member_works_in_the_scratch(project):
    settings(
        project, '[team]\ntopology = "team"\nleader = "default"\n[agents.helper]\ndescription = "Writes."'
    )

    def step(request):
        last = request.messages[-1]
        if last.role == "tool":
            return last.text
        if last.text.startswith("Delegate."):
            return call("delegate", agent="helper", task="Write.")
        return call("write_file", file_path="out.txt", content="x")

    report = await evaluate(
        [Case("team", "Delegate.", wrote)], Variant("team", model=ScriptedModel(step).llm())
    )
    assert report.passed, report.attempts[0].text


async def test_auto_mode_does_not_let_a_tool_write_in_another_folder(project, tmp_path):
    settings(project, '[permissions]\nmode = "auto"')
    other = tmp_path / "other"
    other.mkdir()
    await evaluate([Case("edit", "Write.", OK)], Agent(writer(), [WriteFile(other)]))
    assert not list(other.iterdir())


async def test_cases_run_side_by_side_with_their_own_services():
    class Name(str):
        pass

    together = asyncio.Barrier(3)

    @tool
    async def meet(*, name: Inject[Name]) -> str:
        """Wait for the others."""
        await together.wait()
        return name

    cases = [Case(each, "Meet.", {"equals": each}, services={Name: Name(each)}) for each in "ab"]
    cases.append(Case("c", "Meet.", {"equals": "own"}))
    report = await evaluate(cases, Agent(calling("meet"), [meet], services={Name: Name("own")}))
    assert [(each.case, each.status) for each in report.attempts] == [(each, "passed") for each in "abc"]


async def test_a_case_that_crashes_or_hangs_fails_alone():
    @tool
    async def hang() -> str:
        """Never return."""
        await asyncio.Event().wait()

    def step(request):
        task = request.messages[-1].text
        if task == "crash":
            raise RuntimeError("broken")
        return "ok" if task == "fine" else call("hang")

    cases = [Case("hang", "hang", OK, timeout=0.3), Case("crash", "crash", OK), Case("fine", "fine", OK)]
    hung, crashed, fine = (await evaluate(cases, Agent(ScriptedModel(step).llm(), [hang]))).attempts
    assert (hung.status, crashed.status, fine.status) == ("error", "error", "passed")
    assert "time limit of 0.3 s" in hung.error
    assert "broken" in crashed.error


async def test_one_cap_covers_every_attempt_and_judge():
    used = []

    def step(request):
        used.append(1000)
        return Reply("ok", usage=(990, 10))

    cases = [Case(f"c{number}", f"Task {number}.", {"judge": "It is fine."}) for number in range(8)]
    agent = Agent(ScriptedModel(step).llm(), prompt="Hi.", context_sources=[], options={"max_tokens": 20})
    report = await evaluate(cases, agent, max_tokens=6000)
    assert 2000 < sum(used) <= 6000
    assert sum(each.tokens for each in report.attempts) == sum(used)
    assert any(each.judge_session_ids for each in report.attempts)
    assert "max_tokens = 6000 of the eval" in " ".join(report.attempts[-1].problems)


def test_sessions_open_by_id_and_are_in_no_list_of_chats():
    agent = Agent(saying(), session_manager=SessionManager.in_memory())
    mine = Agent(saying()).ask_sync("Mine.").session_id
    report = evaluate_sync([Case("a", "Theirs.", OK)], agent, repeats=2)
    assert [(each.repeat, each.calls_made) for each in report.attempts] == [(1, 1), (2, 1)]
    for attempt in report.attempts:
        assert SessionManager.from_config().read_messages(attempt.session_id)[0].text == "Theirs."
    assert last_session() == mine


async def test_variants_change_the_prompt_and_the_model():
    echo = Agent(ScriptedModel(lambda request: request.messages[0].text).llm(), prompt="no")
    variants = (
        Variant("as is", echo),
        Variant("told", echo, prompt="ok"),
        Variant("other", echo, model=saying()),
    )
    report = await evaluate([Case("a", "Say.", {"regex": "^ok"})], *variants, fresh=True)
    assert [(each.name, each.pass_rate) for each in report.variants] == [
        ("as is", 0),
        ("told", 1),
        ("other", 1),
    ]


SCRIPT = """
import os, sys
from minimal_agent import Agent
from minimal_agent.evals import Case, evaluate_sync
from minimal_agent.testing import ScriptedModel

def step(request):
    task = request.messages[-1].text
    if task == "c" and len(sys.argv) > 1:
        os.kill(os.getpid(), 9)
    print(task, flush=True)
    return "ok"

cases = [Case(each, each, {"contains": "ok"}) for each in "abc"]
report = evaluate_sync(cases, Agent(ScriptedModel(step).llm()), jobs=1, fresh=True)
print([each.resumed for each in report.attempts], report.passed)
"""


def test_a_killed_eval_goes_on_without_paying_again():
    Path("run.py").write_text(SCRIPT)
    killed = subprocess.run([sys.executable, "run.py", "die"], capture_output=True, text=True, check=False)
    assert (killed.returncode, killed.stdout) == (-signal.SIGKILL, "a\nb\n")
    assert subprocess.check_output([sys.executable, "run.py"], text=True) == "c\n[True, True, False] True\n"


@pytest.mark.parametrize("cap", [None, 1_000_000])
async def test_a_cancelled_eval_keeps_only_what_has_not_changed(cap):
    agent, stop = Agent(saying()), asyncio.Event()

    async def pause(attempt):
        if attempt.case == "b":
            stop.set()
            await asyncio.Event().wait()

    cases = [Case(each, each, OK) for each in "abc"]
    running = asyncio.create_task(evaluate(cases, agent, jobs=1, on_result=pause, max_tokens=cap))
    await stop.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    cases[1] = Case("b", "b", {"contains": "other"})
    report = await evaluate(cases, agent)
    assert [(each.resumed, each.passed) for each in report.attempts] == [
        (True, True),
        (False, False),
        (False, True),
    ]
    assert not any(each.resumed for each in (await evaluate(cases, agent)).attempts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": 0}, "jobs must be"),
        ({"max_cost": float("nan")}, "max_cost must be"),
        ({"cases": ["b*"]}, "No case is named"),
        ({"fresh": True, "offline": True}, "both fresh and offline"),
        ({"prune": True, "cases": ["a"]}, "run every case"),
    ],
)
async def test_bad_options_are_named(options, message):
    with pytest.raises(ConfigError, match=message):
        await evaluate([Case("a", "Say.", OK)], Agent(saying()), **options)


def test_rewinding_an_attempts_session_leaves_the_projects_files_alone(project):
    (project / "out.txt").write_text("x")
    agent = Agent(writer(), plugins=["files", "rewind"])
    attempt = evaluate_sync([Case("edit", "Write.", wrote)], agent).attempts[0]
    assert attempt.passed
    command = [sys.executable, "-m", "minimal_agent", "sessions", "rewind", attempt.session_id, "--yes"]
    done = subprocess.run([*command, "--to-run", "1"], capture_output=True, text=True, check=False)
    assert "Files cannot be rewound" in done.stdout + done.stderr
    assert (project / "out.txt").read_text() == "x"
