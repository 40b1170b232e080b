"""What a plan says besides its list of files."""

import subprocess
from pathlib import Path

from minimal_agent import Agent
from minimal_agent.llm import TextPart
from minimal_agent_plugins._shared.attached import attachment
from minimal_agent_plugins.rewind.slash import COMMANDS
from tests.plugins.rewind.files import back, sh

START = """git init -q -b main; git config user.name a; git config user.email a@b.c
    echo .minimal_agent > .gitignore; echo 1 > f; git add .; git commit -qm first"""


def git(*words):
    return subprocess.check_output(["git", *words], text=True).strip()


async def test_new_commits_are_named_with_the_command_that_drops_them(work):
    sh(START + "; echo mine > .mine")
    plan = await back(await work("echo 2 > f; git commit -qam second; echo 3 > f; git commit -qam third"))
    assert plan.notes[-2].endswith("; ".join(git("log", "-2", "--format=%h %s").splitlines()))
    sh(plan.notes[-1].rpartition(": ")[2])
    assert git("log", "--format=%s") == "first" and git("status", "--short") == "?? .mine"


async def test_lost_commits_are_told_and_another_branch_gets_no_reset(work):
    sh(START + "; echo 2 > f; git commit -qam second")
    old = git("rev-parse", "--short", "HEAD")
    rewinder = await work("git reset --hard HEAD~1")
    assert (await rewinder.plan(to_run=1)).notes[-1].endswith(f"back, run afterwards: git reset {old}")
    sh("git switch -c other")
    notes = " ".join((await rewinder.plan(to_run=1)).notes)
    assert "was on main then, and stays on other" in notes and "git reset" not in notes


async def test_undo_of_a_turn_with_no_edit_shows_what_was_typed(scripted, workspace):
    scripted.add("done")
    agent = Agent(scripted.llm(), plugins=["rewind"], workspace_root=workspace)
    result = await agent.ask([TextPart(text="Explain it"), attachment("f", "1")])
    async with await agent.attach(result.session_id) as live:
        [undo] = [each for each in COMMANDS if each.slash == "undo"]
        shown = await undo.run(live, "")
    assert shown.startswith("The last turn: Explain it\n") and "changed no file from then on\\." in shown


async def test_what_stays_staged_is_named_with_the_command_that_unstages_only_that(work):
    sh(START + "; echo 1 > mine; echo 1 > also; git add mine also")
    script = "git mv f t; echo hi > '[m]ine'; echo 2 > also; git add t ':(literal)[m]ine'"
    plan = await back(await work(script))
    assert plan.notes[-2].endswith(": [m]ine; f; t")
    sh(plan.notes[-1].partition("workspace: ")[2])
    assert git("status", "--short").splitlines() == ["A  also", "A  mine"]


async def test_a_long_list_is_unstaged_whole_even_before_the_first_commit(work):
    sh("git init -q; echo .minimal_agent > .git/info/exclude")
    plan = await back(await work("for n in $(seq 200); do echo $n > file$n; done; git add ."))
    assert plan.notes[-2].endswith("and 195 more") and "all else that is staged" in plan.notes[-1]
    sh(plan.notes[-1].partition("workspace: ")[2])
    assert git("status", "--short") == ""


async def test_looking_at_what_is_staged_runs_no_program_of_the_repository(work):
    sh(START)
    rewinder = await work("echo 2 > f; git add f; git config core.fsmonitor 'touch ran; false'")
    assert (await rewinder.plan(to_run=1)).notes[-1].endswith("git reset -q -- f")
    assert not Path("ran").exists()
