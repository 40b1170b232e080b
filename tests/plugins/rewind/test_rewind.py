import asyncio
import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent import Agent, tool
from minimal_agent.audit import verify_session
from minimal_agent.testing import call
from minimal_agent_plugins.rewind.api import Rewinder, RewindError, WorkspaceBusyError
from tests.plugins.rewind.files import back, parts, sh, stored_bytes, tree
from tests.support import texts

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.mark.parametrize("repository", [False, True])
async def test_every_kind_of_change_is_rewound_and_the_rewind_undone(work, repository):
    sh(r"""printf 'a\r\nb\r\n' > crlf; echo '* text=auto eol=lf filter=bad' > .gitattributes
        echo x > private; chmod 600 private; echo x > tofolder; mkdir -p tofile/deep empty tolink ro
        echo y > tofile/deep/f; echo z > tolink/f; ln -s nowhere link; echo r > ro/f; chmod 555 ro
        git init -q nested; echo n > nested/f; echo h > hard; ln hard twin; mkdir ../outside""")
    for name in (":(top)x", "-rf", "a\nb", "*", 'q"\\', os.fsdecode(b"\xff")):
        Path(name).write_text("odd")
    if repository:
        sh(
            "git init -q; git add private; git config filter.bad.clean 'touch ran'; git config "
            "core.fsmonitor 'touch ran'"
        )
    before = tree()
    rewinder = await work(r"""echo new > crlf; chmod 755 private; rm tofolder
        mkdir tofolder; echo 1 > tofolder/f
        rm -r tofile tolink; echo 2 > tofile; ln -s ../outside tolink; rmdir empty; ln -sf crlf link
        echo m > nested/f; echo g > hard; echo s > ro/f; mkdir -p new/er; touch new/er/f
        find . -maxdepth 1 -type f -size 3c -delete""")
    after = tree()
    await back(rewinder)
    assert tree() == before and not tree("../outside")
    assert work.agent.session_manager.read_messages(rewinder.session_id) == []
    await back(rewinder, branch=1)
    assert tree() == after and len(await rewinder.branches()) == 2
    assert texts(work.agent.session_manager.read_messages(rewinder.session_id))[-1] == "done"
    assert verify_session(work.agent.session_manager.records(rewinder.session_id)).problems == []


async def test_secrets_and_ignored_files_are_neither_stored_nor_touched(work):
    sh("""git init -q; printf 'data/\n*.gen\n' > .gitignore; echo local > .git/info/exclude; mkdir data
        echo 1 > a.gen; git add -f a.gen; echo 1 > code; echo 1 > was
        for f in .env id_rsa local data/db; do echo hunter2 > $f; done""")
    rewinder = await work(
        "echo code > .gitignore; for f in .env local data/db code a.gen; do echo 22 > $f; done; "
        ""
        "rm was; mkdir was; touch was/.env"
    )
    stored = stored_bytes(next(Path(".minimal_agent").rglob("rewind.git")))
    assert b"*.gen" in stored and b"hunter2" not in stored
    plan = await back(rewinder)
    assert [change.path for change in plan.changes] == [".gitignore", "a.gen", "code", "was.before-rewind"]
    assert [each.path for each in plan.untouched] == [".env", "data", "local", "was", "was/.env"]
    assert {Path(name).read_text() for name in (".env", "local", "data/db")} == {"22\n"}
    await back(rewinder, branch=1)
    assert Path("code").read_text() == "22\n"


async def test_a_skipped_snapshot_does_not_fail_the_run_and_is_said(work, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        rewinder = await work("echo 1 > f", "echo 2 > f")
    assert "cannot be rewound: git is not installed" in caplog.text
    plan = await back(rewinder, to_run=2)
    assert "git is not installed" in plan.notes[-1] and Path("f").read_text() == "2\n"
    with pytest.raises(RewindError, match="git is not installed"):
        await rewinder.plan(to_run=1, conversation=False)


async def test_nothing_is_changed_without_a_way_back(work, cli):
    rewinder = await work("echo 1 > f; touch g")
    plan = await rewinder.plan(to_run=1)
    Path("mine").write_text("typed after the list was shown")
    with pytest.raises(RewindError, match="than were listed"):
        await rewinder.apply(plan)
    Path("minimal_agent.toml").write_text("[rewind]\nmax_files = 2")
    done = cli("sessions", "rewind", rewinder.session_id, "--to-run", 1, "--yes")
    assert done.returncode == 1 and "rewind.max_files" in done.stderr and Path("f").exists()
    Path("minimal_agent.toml").write_text("[rewind]\nmax_file_mb = 0.001")
    Path("f").write_text("x" * 2000)
    done = cli("sessions", "rewind", rewinder.session_id, "--to-run", 1, "--yes")
    assert "leave   f (over" in done.stdout and Path("f").exists() and not Path("g").exists()


@pytest.mark.parametrize("plugins", [[], ["rewind"]])
async def test_files_stay_while_another_session_runs_but_a_live_one_rewinds_itself(
    work, scripted, workspace, plugins
):
    rewinder, entered = await work("touch f"), asyncio.Event()

    @tool
    async def wait() -> str:
        entered.set()
        await asyncio.sleep(99)

    scripted.add(call("wait"))
    agent = Agent(scripted.llm(), [wait], plugins=plugins, workspace_root=workspace)
    async with await agent.attach() as live:
        await live.post("go")
        await entered.wait()
        with pytest.raises(WorkspaceBusyError, match=live.session_id):
            await back(rewinder)
        await back(rewinder, to_run=1, files=False)
        Path("g").touch()
        await back(Rewinder(agent.session_manager, live))
        assert live.snapshot().messages == [] and Path("g").exists() != bool(plugins)
    await back(rewinder)
    assert not Path("f").exists()


@pytest.mark.parametrize("then", ["finish", "undo"])
async def test_a_rewind_killed_half_way_is_finished_or_undone(work, then):
    sh("for f in a b c; do echo 1 > $f; done")
    before, rewinder = tree(), await work("for f in a b c; do echo 2 > $f; done")
    after = tree()
    program = """import os, sys; from minimal_agent.cli import main
def kill(event, args):
    if event == "os.rename" and str(args[1]).endswith("/b"): os.kill(os.getpid(), 9)
sys.addaudithook(kill)
main()"""
    words = ["sessions", "rewind", rewinder.session_id, "--to-run", "1", "--yes"]
    assert subprocess.run([sys.executable, "-c", program, *words]).returncode == -9
    assert tree() not in (before, after) and (await rewinder.branches())[0].interrupted
    await (back(rewinder) if then == "finish" else back(rewinder, branch=1))
    assert tree() == (before if then == "finish" else after)
    assert [each.interrupted for each in await rewinder.branches()] == [True, False]


async def test_the_commands_ask_undo_and_fork(work, cli):
    original, file = (await work("echo 1 > f", "", "echo 3 > f")).session_id, Path("f")
    assert "restore f" in cli("sessions", "rewind", original, "--to-run", 2, "--dry-run").stdout
    assert "--yes" in cli("sessions", "rewind", original, "--to-run", 2).stderr and file.read_text() == "3\n"
    fork = cli("sessions", "fork", original).stdout.strip()
    assert cli("sessions", "delete", original, "missing", "--yes").returncode == 2
    assert cli("sessions", "delete", original, "--yes").returncode == 0
    assert [each.name for each in Path(".minimal_agent/sessions").iterdir()] == [fork]
    cli("sessions", "rewind", fork, "--to-run", 2, "--files-only", "--yes")
    assert file.read_text() == "1\n" and len(work.agent.session_manager.read_messages(fork)) == 10
    assert [each["messages"] for each in json.loads(cli("sessions", "branches", fork, "--json").stdout)] == [
        None
    ]
    cli("sessions", "checkout", fork, 1, "--yes")
    assert file.read_text() == "3\n"


async def test_the_model_hears_of_a_rewind_of_the_files_alone(work, scripted):
    rewinder = await work("touch f")
    await back(rewinder, to_run=1, conversation=False)
    scripted.add("ok")
    await work.agent.ask("again", session=rewinder.session_id)
    assert "rewound the workspace's files" in " ".join(texts(scripted.requests[-1].messages))


async def test_the_rules_of_a_repository_above_the_workspace_and_of_the_user_count(work):
    sh("""git init -q ..; echo '*.log' > ../.gitignore; echo '*.swp' > ~/ignore
        git config --file ~/.gitconfig core.excludesFile '~/ignore'""")
    await back(await work("touch a.log b.swp c"))
    assert sorted(tree()) == ["a.log", "b.swp"]


async def test_what_a_crash_left_heals_and_a_damaged_store_changes_nothing(work):
    rewinder = await work("echo 1 > f", "echo 2 > f")
    [store] = Path(".minimal_agent").rglob("rewind.git")
    (store / "parts" / "draft-left").touch()
    next(store.glob("known-*")).write_text('{"torn')
    await back(rewinder, to_run=2)
    assert Path("f").read_text() == "1\n"
    [two] = [each for each in parts() if gzip.decompress(each.read_bytes()).endswith(b"2\n")]
    two.unlink()
    with pytest.raises(RewindError, match="damaged"):
        await back(rewinder, branch=1)
    assert Path("f").read_text() == "1\n" and len(await rewinder.branches()) == 1


async def test_a_run_in_another_process_with_records_elsewhere_blocks_a_rewind(work, workspace):
    rewinder = await work("mkdir inner")
    program = """import asyncio; from minimal_agent import Agent, SessionManager, tool
from minimal_agent.testing import ScriptedModel, call
model = ScriptedModel(); model.add(call("wait"), "done")
wait = tool(name="wait", read_only=True)(lambda: input("waiting\\n"))
agent = Agent(model.llm(), [wait], plugins=["rewind"], workspace_root="inner",
    session_manager=SessionManager(base_dir="../elsewhere"))
asyncio.run(agent.ask("go"))"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, text=True) as other:
        assert other.stdout.readline() == "waiting\n"
        with pytest.raises(WorkspaceBusyError):
            await back(rewinder)
        other.communicate("\n")
    await back(rewinder)
    assert not Path("inner").exists()


async def test_a_git_that_a_command_put_on_the_path_is_not_run(work, workspace, monkeypatch):
    monkeypatch.setenv("PATH", f"{workspace}/bin:bin:{os.environ['PATH']}")
    plant = f"mkdir bin; printf '#!/bin/sh\\ntouch {workspace}/../ran' > bin/git; chmod +x bin/git"
    await back(await work(plant, "touch f"), to_run=2)
    assert not (workspace.parent / "ran").exists() and not Path("f").exists()
