"""What a file tool changes can be restored, though the snapshot left it out."""

import shutil
from pathlib import Path

import pytest

from minimal_agent import Agent
from minimal_agent.testing import call
from minimal_agent_plugins.rewind.api import PastFiles, Rewinder
from tests.plugins.rewind.files import back, sh, tree

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
CONFIG = {"permissions": {"mode": "auto"}}


@pytest.fixture(autouse=True)
def project(workspace):
    sh("""printf 'local_settings.py\ndata/\n' > .gitignore; mkdir -p data/deep; echo other > data/other
        for f in local_settings.py data/deep/a.txt open.key; do echo mine > $f; chmod 640 $f; done""")


def changes(path, text):
    return [
        call("read_file", file_path=path),
        call("write_file", file_path=path, content="draft\n"),
        call("edit_file", file_path=path, old_string="draft", new_string=text),
        "done",
    ]


@pytest.mark.parametrize("path", ["local_settings.py", "data/deep/a.txt", "open.key"])
async def test_each_run_can_be_rewound_and_the_rewind_undone(scripted, workspace, path):
    config = CONFIG | ({"environment": {"unhide": [path]}} if path.endswith(".key") else {})
    agent = Agent(scripted.llm(), plugins=["files", "rewind"], config=config, workspace_root=workspace)
    states, session_id = [tree()], None
    for text in ("one", "two"):
        scripted.add(*changes(path, text))
        session_id = (await agent.ask("go", session=session_id)).session_id
        assert Path(path).read_text() == f"{text}\n"
        states.append(tree())
    rewinder = Rewinder(agent.session_manager, session_id)
    for to, state in [({"to_run": 2}, 1), ({"to_run": 1}, 0), ({"branch": 1}, 2)]:
        plan = await back(rewinder, **to)
        assert tree() == states[state]
        assert plan.rows() == [("restore", path, "")]


async def test_a_secret_that_a_rewind_saved_is_in_no_copy_of_the_files(scripted, workspace, tmp_path):
    config = CONFIG | {"environment": {"unhide": ["open.key"]}}
    agent = Agent(scripted.llm(), plugins=["files", "rewind"], config=config, workspace_root=workspace)
    scripted.add(*changes("open.key", "new secret"), "nothing to change")
    session_id = (await agent.ask("go")).session_id
    await agent.ask("look", session=session_id)
    await back(Rewinder(agent.session_manager, session_id), to_run=1)
    past = PastFiles(agent.session_manager.open_session(session_id), workspace, 2, 2)
    copied = past.copy_to(tmp_path / "copy")
    assert (tmp_path / "copy/.gitignore").exists() and not (tmp_path / "copy/open.key").exists()
    assert copied.left_out["open.key"] == "may hold secrets"


async def test_a_sub_agents_change_is_rewound(scripted, workspace):
    plugins = ["files", "rewind", "subagents"]
    agent = Agent(scripted.llm(), plugins=plugins, config=CONFIG, workspace_root=workspace)
    scripted.add(call("spawn_agents", agents=[{"task": "edit"}]), *changes("local_settings.py", "one"), "ok")
    before, result = tree(), await agent.ask("go")
    assert Path("local_settings.py").read_text() == "one\n"
    await back(Rewinder(agent.session_manager, result.session_id))
    assert tree() == before


async def test_an_edited_file_comes_back_after_its_ignored_folder_is_removed(scripted, workspace):
    agent = Agent(scripted.llm(), plugins=["files", "rewind"], config=CONFIG, workspace_root=workspace)
    scripted.add(*changes("data/deep/a.txt", "one"))
    result = await agent.ask("go")
    shutil.rmtree("data")
    await back(Rewinder(agent.session_manager, result.session_id))
    assert Path("data/deep/a.txt").read_text() == "mine\n"
