"""A rewind has no copy of ignored, secret or over-size files, wherever a run has put them."""

import os
import shutil
from pathlib import Path

import pytest

from minimal_agent import SessionManager
from minimal_agent_plugins.rewind.api import Rewinder
from tests.plugins.rewind.files import back, sh, stored_bytes, tree

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture(autouse=True)
def project(workspace):
    sh("""printf 'data/\n*.log\nnode_modules/\n' > .gitignore; echo code > app.py; echo KEY=hunter2 > .env
        mkdir -p data/deep pkg/node_modules/x; echo rows > data/a.csv; echo more rows > data/deep/b.csv
        echo lib > pkg/node_modules/x/index.js; git init -q --template= pkg; echo old line > debug.log""")


@pytest.mark.parametrize(
    "script",
    [
        "mv data samples",
        "mv data/a.csv a.csv",
        "mv data samples; mv samples/deep/b.csv b.csv",
        "mv data samples; ln -s samples link",
        "ln data/a.csv twin; rm data/a.csv",
        "mv .env settings.txt",
        "mv pkg lib",
    ],
)
async def test_what_was_moved_goes_back_and_the_undo_moves_it_again(work, script):
    before, rewinder = tree(), await work(script)
    after = tree()
    plan = await back(rewinder)
    assert tree() == before and plan.untouched == ()
    await back(rewinder, branch=1)
    assert tree() == after
    stored = stored_bytes(next(Path(".minimal_agent").rglob("rewind.git")))
    assert b"node_modules/\n" in stored and b"hunter2" not in stored


async def test_both_come_back_when_one_was_moved_over_a_saved_file(work):
    before = tree()
    await back(await work("mv data/a.csv app.py"))
    assert tree() == before


async def test_the_command_lists_the_move_and_what_is_gone(work, cli):
    rewinder = await work("mv data samples; rm debug.log; echo new > new.py")
    listed = cli("sessions", "rewind", rewinder.session_id, "--to-run", 1, "--yes").stdout.splitlines()
    assert listed[1:4] == [
        "  move    data/ (back from samples)",
        "  delete  new.py",
        "  missing debug.log (not saved: ignored by git)",
    ]
    assert Path("data/a.csv").read_text() == "rows\n"


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("cp data/a.csv copy; rm -r data", "copy"),
        ("cp data/a.csv copy; echo other > data/a.csv", "copy"),
        ("cp .env copy; rm .env", "copy"),
        ("mv data/a.csv grown; echo more >> grown", "grown"),
        ("sed s/r/R/ data/a.csv > a.json; rm data/a.csv", "a.json"),
        ("tar czf backup.tgz data; rm -r data", "backup.tgz"),
        ("mv data samples; ln -s samples data", "samples/a.csv"),
        ("cp data/a.csv app.py; rm data/a.csv", "app.py"),
    ],
)
async def test_what_may_be_the_only_copy_stays(work, script, kept):
    rewinder = await work(f"echo unrelated > new.py; {script}")
    content = Path(kept).read_bytes()
    plan = await back(rewinder)
    assert Path(kept).read_bytes() == content and not Path("new.py").exists()
    assert "may be the only copy" in {each.path: each.reason for each in plan.untouched}[kept]
    assert Path("app.py.before-rewind" if kept == "app.py" else "app.py").read_text() == "code\n"


async def test_copies_of_what_is_still_there_and_files_beside_lost_dependencies_are_deleted(work):
    await back(await work("cp -r data samples; rm -r pkg/node_modules; echo new > index.js"))
    assert not Path("samples").exists() and not Path("index.js").exists()


async def test_a_file_from_a_folder_too_large_to_list_stays(work, monkeypatch):
    monkeypatch.setattr("minimal_agent_plugins.rewind.unsaved.MAX_LISTED", 0)
    os.utime("data/a.csv", (1, 1))
    await back(await work("mv data/a.csv moved; echo new > new.py"))
    assert Path("moved").read_text() == "rows\n" and not Path("new.py").exists()


async def test_snapshots_of_the_first_format_rewind_and_lose_nothing(workspace, tmp_path):
    """The sample's one run began with app.py, gone.txt, .flaskenv and an ignored data/a.csv."""
    sample = tmp_path / "records" / "sample"
    shutil.copytree(Path(__file__).parent / "first_format", sample)
    for file in (sample / "session.json", sample / "journal.jsonl"):
        file.write_text(file.read_text().replace("/WORKSPACE", str(workspace)))
    sh("rm -rf pkg debug.log .env; echo edited > app.py; mv data samples; echo A=2 > .flaskenv")
    rewinder = Rewinder(SessionManager(base_dir=sample.parent), "sample")
    after = tree()
    await back(rewinder)
    found = [Path(name).read_text() for name in ("app.py", "gone.txt", "samples/a.csv")]
    assert found == ["code\n", "saved\n", "rows\n"]
    await back(rewinder, branch=1)
    assert tree() == after
