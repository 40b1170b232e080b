import shutil
from pathlib import Path

import pytest

from minimal_agent import Agent, SessionManager, tool
from minimal_agent.testing import call
from minimal_agent_plugins.rewind.api import Rewinder, RewindError
from tests.plugins.rewind.files import back, sh

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


async def test_a_renamed_workspace_rewinds(work, workspace, cli, monkeypatch):
    sh("echo 1 > f")
    session_id = (await work("echo 2 > f")).session_id
    monkeypatch.chdir(workspace.rename(workspace.with_name("renamed")))
    done = cli("sessions", "rewind", session_id, "--to-run", 1, "--yes")
    assert done.returncode == 0 and Path("f").read_text() == "1\n", done.stderr


async def test_another_folders_snapshot_does_not_replace_this_ones_files(scripted, tmp_path):
    sh("mkdir one two; touch one/a two/b")
    manager, touch = SessionManager(base_dir=tmp_path / "records"), tool(name="touch")(lambda: "ok")
    one, two = (
        Agent(scripted.llm(), [touch], plugins=["rewind"], workspace_root=each, session_manager=manager)
        for each in ("one", "two")
    )
    scripted.add(call("touch"), "done")
    session_id = (await one.ask("go")).session_id
    await two.load_session(session_id, adopt=True)
    plan = await back(Rewinder(manager, session_id))
    assert "another folder" in plan.notes[-1] and [each.name for each in Path("two").iterdir()] == ["b"]


async def test_a_link_among_the_snapshots_is_not_written_through(work):
    rewinder = await work("touch f")
    [stamps] = Path(".minimal_agent").rglob("known-*")
    sh(f"echo mine > ../notes; ln -sf $PWD/../notes {stamps}")
    with pytest.raises(RewindError, match="symbolic link"):
        await back(rewinder)
    assert Path("../notes").read_text() == "mine\n"
