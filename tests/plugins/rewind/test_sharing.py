"""Sessions share what they both saved, and each takes away what only it held."""

import gzip
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from minimal_agent import Agent, SessionManager, tool
from minimal_agent.testing import call
from minimal_agent_plugins.rewind import parts as cutting, stamps
from minimal_agent_plugins.rewind.api import RewindConfig, Rewinder, RewindError
from minimal_agent_plugins.rewind.snapshots import Snapshots
from tests.plugins.rewind.files import back, parts, sh, stored_bytes, tree

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
SESSIONS = Path(".minimal_agent/sessions")


@pytest.fixture(autouse=True)
def project(workspace, monkeypatch):
    """Of several parts, whose files count as long unchanged."""
    monkeypatch.setattr(cutting, "PART_BYTES", 1024)
    monkeypatch.setattr(cutting, "is_settled", lambda stamp, now_ns: True)
    for number in range(40):
        Path(f"d{number % 4}").mkdir(exist_ok=True)
        Path(f"d{number % 4}/f{number}").write_text(f"<file {number}>" * 20)


def snapshots(name, **limits):
    state = (SESSIONS / name / "state").absolute()
    state.mkdir(parents=True, exist_ok=True)
    return Snapshots(Path.cwd(), state, SESSIONS, RewindConfig(**limits))


def saved(name, id):
    """The files of a snapshot, as another process would read them."""
    store = snapshots(name)
    blobs = {path: entry.blob for path, entry in store.load(id, 0).entries.items() if entry.blob}
    with store.reading(blobs.values()) as read:
        return {path: read(blob) for path, blob in blobs.items()}


def files():
    return {path: content for path, (_, content) in tree().items() if content is not False}


def unshared(name):
    return [each for each in parts(SESSIONS / name) if each.stat().st_nlink == 1]


async def test_a_later_session_reads_and_stores_only_around_what_changed(work, monkeypatch):
    await work("echo new > d1/f1")
    read, before = [], tree()
    monkeypatch.setattr(cutting, "read_whole", lambda *args: read.append(args) or stamps.read_whole(*args))
    later = await work("rm -r d2")
    assert 0 < len(read) < 15 and len(parts(SESSIONS / later.session_id)) > 8
    assert len(unshared(later.session_id)) <= 4  # the changed part, the notes and the list of them
    assert not unshared(await later.fork())
    await back(later)
    assert tree() == before


@pytest.mark.parametrize("how", ["delete", "forget", "by hand"])
async def test_deleting_takes_away_what_only_that_session_held(scripted, workspace, how):
    touch = tool(name="touch")(lambda: "ok")
    agent = Agent(scripted.llm(), [touch], plugins=["rewind"], workspace_root=workspace)

    async def session(owner):
        scripted.add(call("touch"), "done")
        return (await agent.ask("go", owner=owner)).session_id

    async def remove(session_id, owner):
        if how == "forget":
            await agent.forget(owner)
        elif how == "delete":
            agent.session_manager.delete_session(session_id)
        else:
            shutil.rmtree(SESSIONS / session_id)

    Path("d1/diary-of-alice").write_text("only Alice saw this")
    Path("d2/f2").write_text("and this version")
    alices = await session("alice")
    sh("rm d1/diary-of-alice; echo newer > d2/f2")
    before, bobs = tree(), await session("bob")
    assert b"only Alice saw this" in stored_bytes() and len(unshared(bobs)) < len(parts(SESSIONS / bobs)) / 2
    await remove(alices, "alice")
    left = stored_bytes()
    assert not any(each in left for each in (b"only Alice saw", b"and this version", b"diary-of-alice"))
    sh("rm -r d0 d1 d2 d3")
    await back(Rewinder(agent.session_manager, bobs))
    assert tree() == before
    await remove(bobs, "bob")
    assert b"<file" not in stored_bytes() and not list(SESSIONS.rglob("rewind*"))


async def test_a_deletion_finishes_one_that_was_killed(work, monkeypatch):
    Path("diary").write_text("only the first saw this")
    first, second = [(await work(script)).session_id for script in ("rm diary", "true")]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(shutil, "rmtree", lambda *_: sys.exit())
        work.agent.session_manager.delete_session(first)
    assert b"only the first saw this" in stored_bytes()
    work.agent.session_manager.delete_session(second)
    assert not list(SESSIONS.iterdir())


def test_deletions_at_the_same_time_leave_nothing():
    manager = SessionManager()
    ids = [manager.create_session(model="m", backend="openai").session_id for _ in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(manager.delete_session, ids))
    assert not list(SESSIONS.iterdir())


def test_a_snapshot_that_ran_out_of_time_is_not_begun_again(monkeypatch):
    read = []

    def read_slowly(*args):
        read.append(args)
        if len(read) == 30:
            patch.setattr("time.monotonic", lambda: float("inf"))
        return stamps.read_whole(*args)

    monkeypatch.setattr(cutting, "read_whole", read_slowly)
    with monkeypatch.context() as patch, pytest.raises(RewindError, match="max_seconds"):
        snapshots("a").save()
    assert saved("a", snapshots("a").save()) == files() and len(read) == 40


async def test_a_folder_that_is_copied_elsewhere_is_whole_alone(work, tmp_path):
    await work("true")
    before, later = tree(), (await work("rm -r d0 d3")).session_id
    shutil.copytree(SESSIONS / later, tmp_path / "elsewhere" / later)
    shutil.rmtree(SESSIONS)
    await back(Rewinder(SessionManager(base_dir=tmp_path / "elsewhere"), later))
    assert tree() == before


def test_a_session_does_not_get_what_it_leaves_out_from_one_that_saved_it():
    sh("echo KEY=hunter2 > .env; echo '*.log' > .gitignore; echo a long log > d1/a.log")
    Path("d2/large").write_text("large " * 200)
    assert {".env", "d1/a.log", "d2/large"} <= snapshots("a").take({".env", "d1/a.log"}).entries.keys()
    assert {".env", "d1/a.log", "d2/large"} <= snapshots("b", max_file_mb=0.001).take().left_out.keys()
    held = stored_bytes(SESSIONS / "b")
    assert b"<file 7>" in held and not any(each in held for each in (b"hunter2", b"long log", b"large large"))


@pytest.mark.parametrize(
    "change",
    [
        "echo f1 > .gitignore",
        "echo f1 > d1/.gitignore",
        "echo f1 > ../.gitignore",
        "echo f1 > ../.git/info/exclude",
        "mkdir -p ~/.config/git; echo f1 > ~/.config/git/ignore",
        "git rm -q --cached d2/f2",
    ],
)
def test_a_change_of_the_rules_counts_for_folders_that_did_not_change(change, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    sh("git init -q ..; touch .gitignore d1/.gitignore; echo f2 > d2/.gitignore; git add -f d2/f2")
    repository = tree("../.git")
    before = snapshots("a").take().entries.keys()
    assert tree("../.git") == repository
    sh(change)
    assert before - snapshots("b").take().entries.keys() == {"d2/f2" if "f2" in change else "d1/f1"}


def test_a_file_that_may_change_within_the_clocks_tick_is_read_again(monkeypatch):
    monkeypatch.setattr(cutting, "is_settled", stamps.is_settled)
    now = 1_700_000_001 * 10**9
    monkeypatch.setattr("time.time_ns", lambda: now)
    # A disk that keeps whole seconds, on which all was written a second ago.
    coarse = lambda info: (info.st_mode, info.st_size, now - 10**9, now - 10**9, info.st_ino)  # noqa: E731
    monkeypatch.setattr(stamps, "stamp_of", coarse)
    Path("f").write_text("one")
    snapshots("a").save()
    Path("f").write_text("two")
    assert saved("b", snapshots("b").save())["f"] == b"two"


def test_an_edit_that_keeps_the_size_and_the_mtime_is_seen():
    snapshots("a").save()
    was = Path("d1/f1").stat()
    while Path("d1/f1").stat().st_ctime_ns == was.st_ctime_ns:
        Path("d1/f1").write_text("x" * was.st_size)
    os.utime("d1/f1", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert saved("b", snapshots("b").save()) == files()


def test_a_renamed_workspace_still_shares(workspace, monkeypatch):
    snapshots("a").save()
    monkeypatch.chdir(workspace.rename(workspace.with_name("renamed")))
    assert saved("b", snapshots("b").save()) == files() and len(unshared("b")) <= 2


def test_a_disk_without_hard_links_gets_copies(monkeypatch):
    def refuse(*_):
        raise PermissionError

    snapshots("a").save()
    monkeypatch.setattr(os, "link", refuse)
    assert saved("b", snapshots("b").save()) == files()


def test_a_part_that_is_found_damaged_is_stored_anew():
    id = snapshots("a").save()
    part = max(parts(), key=lambda each: gzip.decompress(each.read_bytes()).count(b"<file"))
    part.chmod(0o600)
    part.write_bytes(part.read_bytes()[:-30])
    with pytest.raises(RewindError, match="damaged"):
        saved("a", id)
    assert saved("b", snapshots("b").save()) == files()


def test_snapshots_are_whole_though_their_lenders_are_deleted_meanwhile():
    wanted = files()

    def live_and_go(seed):
        for turn in range(5):
            name = f"{turn}-{seed}"
            assert saved(name, snapshots(name).save()) == wanted
            shutil.rmtree(SESSIONS / name)

    SESSIONS.mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(live_and_go, range(3)))
    assert not list(SESSIONS.iterdir())


def test_a_kill_at_any_change_to_the_disk_harms_no_session():
    """Each child dies before its n-th link, rename or write."""
    first = snapshots("a").save()
    before = files()
    sh("echo new > d1/f1")
    program = """import itertools, os, sys, filelock; from pathlib import Path
from minimal_agent_plugins.rewind import parts, snapshots, config
parts.PART_BYTES, parts.is_settled = 1024, lambda *_: True
sessions = Path(".minimal_agent/sessions").absolute()
for n in itertools.count():
    state = sessions / f"0-{n}" / "state"
    state.mkdir(parents=True)
    if not os.fork():
        steps = itertools.count()
        def kill(event, args):
            changes = event in ("os.link", "os.rename") or event == "open" and "draft-" in str(args[0])
            if changes and next(steps) == n: os.kill(os.getpid(), 9)
        sys.addaudithook(kill)
        snapshots.Snapshots(Path.cwd(), state, sessions, config.RewindConfig()).save()
        os._exit(0)
    if (status := os.wait()[1]) != 9: sys.exit(bool(status))"""
    subprocess.run([sys.executable, "-c", program], check=True)
    killed = [each.name for each in SESSIONS.glob("0-*")]
    assert len(killed) > 10 and saved("a", first) == before
    shutil.rmtree(SESSIONS / "a")
    for name in killed[::3] + killed[-5:]:
        assert saved(name, snapshots(name).save()) == files()
        assert not list((SESSIONS / name).rglob("draft-*"))


async def test_a_packed_snapshot_of_the_first_format_rewinds_beside_new_ones(workspace, tmp_path):
    """The sample's one run began with the files f0 to f119, each with its number."""
    sample = tmp_path / "records" / "sample"
    shutil.copytree(Path(__file__).parent / "first_format_packed", sample)
    for file in (sample / "session.json", sample / "journal.jsonl"):
        file.write_text(file.read_text().replace("/WORKSPACE", str(workspace)))
    rewinder, after = Rewinder(SessionManager(base_dir=sample.parent), "sample"), tree()
    await back(rewinder)
    assert files() == {f"f{number}": b"%d\n" % number for number in range(120)}
    await back(rewinder, branch=1)
    assert tree() == after
