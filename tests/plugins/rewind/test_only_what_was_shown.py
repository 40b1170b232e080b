"""A rewind does what was listed, and an undo takes back what the rewind did."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent import App
from tests.plugins.rewind.files import back
from tests.plugins.server.serving import serving

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def post(work):
    """Each request goes to a server of its own, as it may in a fleet."""

    async def post(rewinder, route, **body):
        async with serving(App(agents=work.agent)) as client:
            return await client.post(f"/api/sessions/{rewinder.session_id}/{route}", json=body)

    return post


@pytest.mark.parametrize("with_id", [False, True])
async def test_the_route_applies_only_the_plan_of_the_dry_run(work, post, with_id):
    rewinder = await work("touch made")

    async def shown():
        plan = (await post(rewinder, "rewind", to_run=1, dry_run=True)).json()["plan"]
        return {"plan_id": plan["id"]} if with_id else {}

    stale = await shown()
    Path("mine").write_text("typed since")
    if with_id:
        await shown()  # in another tab
    assert (await post(rewinder, "rewind", to_run=1, **stale)).status_code == 409
    assert Path("mine").exists() and Path("made").exists()
    assert (await post(rewinder, "rewind", to_run=1, **await shown())).is_success
    assert not Path("made").exists()


async def test_any_server_confirms_a_slash_commands_plan_unless_it_has_changed(work, post):
    rewinder = await work("touch made")
    await post(rewinder, "commands", line="/rewind 1")
    Path("mine").write_text("typed since")
    assert "than were listed" in (await post(rewinder, "commands", line="/rewind yes")).text
    Path("mine").unlink()
    await post(rewinder, "commands", line="/rewind 1")
    assert (await post(rewinder, "commands", line="/rewind yes")).is_success
    assert not Path("made").exists()


async def test_yes_after_a_dry_run_agrees_to_that_list(work, cli):
    words = ["sessions", "rewind", (await work("touch made")).session_id, "--to-run", 1]
    cli(*words, "--dry-run")
    Path("mine").write_text("typed since")
    refused = cli(*words, "--yes")
    assert refused.returncode == 1 and "delete  mine" in refused.stdout and Path("mine").exists()
    assert cli(*words, "--yes").returncode == 0 and not Path("made").exists()


async def test_a_run_that_comes_while_the_command_asks_is_not_rewound(work, scripted):
    rewinder = await work("touch made")
    keyboard, terminal = pty.openpty()
    words = [
        sys.executable,
        "-m",
        "minimal_agent",
        "sessions",
        "rewind",
        rewinder.session_id,
        "--to-run",
        "1",
    ]
    with subprocess.Popen(words, stdin=terminal, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as asking:
        assert asking.stderr.read(8) == b"Go ahead"
        scripted.add("Noted.")
        await work.agent.ask("One more thing.", session=rewinder.session_id)
        os.write(keyboard, b"y\n")
        assert b"moved on" in asking.stderr.read()
    os.close(keyboard)
    os.close(terminal)
    assert work.agent.session_manager.read_messages(rewinder.session_id)[-1].text == "Noted."


async def test_the_undo_of_a_rewind_of_the_conversation_leaves_the_files(work):
    rewinder = await work("echo 1 > f")
    await back(rewinder, to_run=1, files=False)
    Path("f").write_text("mine")
    await back(rewinder, branch=1)
    assert Path("f").read_text() == "mine"
    assert len(work.agent.session_manager.read_messages(rewinder.session_id)) == 4
    await back(rewinder, branch=1, conversation=False)
    assert Path("f").read_text() == "1\n"


async def test_the_undo_of_a_rewind_of_the_files_leaves_the_conversation(work, scripted):
    rewinder = await work("echo 1 > f")
    await back(rewinder, to_run=1, conversation=False)
    scripted.add("Later.")
    await work.agent.ask("again", session=rewinder.session_id)
    await back(rewinder, branch=1)
    assert Path("f").read_text() == "1\n"
    assert work.agent.session_manager.read_messages(rewinder.session_id)[-1].text == "Later."
