"""A read-only command in real bubblewrap changes nothing, and ordinary tools work in it."""

import asyncio
import os
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest

from minimal_agent import Agent, Role, SessionManager
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import (
    Capture,
    EnvironmentConfig,
    ReadableFolders,
    enforces_read_only,
)
from minimal_agent_plugins.environment.confined import ConfinedEnvironment
from minimal_agent_plugins.environment.sandbox import choice, landlock
from minimal_agent_plugins.rewind.step import SNAPSHOT
from tests.plugins.environment.test_sandbox import host, need, put, running
from tests.support import until

PYTHON = shlex.quote(sys.executable)
WRITES = [
    "echo x > new",
    "echo x > main.py",
    "echo x >> main.py",
    "truncate -s 0 main.py",
    "sed -i s/e/x/ main.py",
    "mkdir folder",
    "mkfifo pipe",
    "rm main.py",
    "rm -r lib",
    "mv main.py moved.py",
    "mv lib moved",
    "mv main.py /tmp/taken",
    'mv "$PWD" "$PWD.moved"',
    "chmod 777 main.py",
    "chmod 700 .",
    "touch main.py",
    "touch -d 2001-01-01 lib",
    "ln main.py hard",
    "ln main.py /tmp/hard && echo x >> /tmp/hard",
    "ln -s main.py soft",
    "echo x >> inward",
    "echo x >> outward",
    'ln -s "$PWD/main.py" /tmp/soft && echo x >> /tmp/soft',
    "echo x >> /proc/self/cwd/main.py",
    'echo x >> "/proc/self/root$PWD/main.py"',
    'echo x >> "/proc/1/root$PWD/main.py"',
    "exec 5< main.py; echo x >> /proc/self/fd/5",
    "exec 5< main.py; chmod 777 /proc/self/fd/5",
    "echo x >> .env",
    "echo x > ~/new",
    "echo x >> ~/.gitconfig",
    "echo x > ../beside",
    "git add -A",
    "git commit -qam more",
    "git stash",
    "git checkout -- main.py",
    "git branch other",
    "git tag v1",
    "git config a.b c",
    "git gc -q",
    "git clean -f",
    "tar cf - main.py | tar xf - -C lib",
    f"""{PYTHON} -Sc 'import os; os.setxattr("main.py", "user.a", b"b")'""",
    "(echo x > late) & wait $!",
    "setsid -w sh -c 'echo x > late'",
    "echo x >> /tmp/kept",
    "echo x > /tmp/folder/new",
    "chmod 777 /tmp/kept",
]


def everything_in(*tops):
    """Any change to a file, its attributes included, moves its ctime."""
    paths = [path for top in tops for path in (top, *top.rglob("*"))]
    return {path: (path.lstat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in paths}


def snapshots(records):
    return [path for path in records.rglob("*.jsonl") if SNAPSHOT in path.read_text()]


def environment_in(workspace, sandbox):
    session = SessionManager().create_session(model="m", backend="b", workspace_root=workspace)
    return ConfinedEnvironment(session.context.session, ReadableFolders(), EnvironmentConfig(sandbox=sandbox))


@pytest.fixture
async def run(workspace):
    need("bubblewrap")
    put(Path.home() / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    put("main.py", "old\n")
    put("lib/more.py", "more\n")
    host("git init -qb main && git add -A && git commit -qm first")
    put("main.py", "new\n")
    async with environment_in(workspace, "bubblewrap") as environment:

        async def run(command, *, writes=False, root=workspace, timeout=30):
            out = Capture(20_000)
            argv = ["sh", "-c", command]
            status = await environment.run(
                root, argv, timeout=timeout, stdout=out, stderr=out, read_only=not writes
            )
            return status, out.text

        run.environment = environment
        yield run


@pytest.mark.parametrize("with_landlock", [True, False])
async def test_no_kind_of_write_changes_a_file(run, workspace, monkeypatch, with_landlock):
    if not with_landlock:
        monkeypatch.setattr(landlock, "version", lambda: 0)
    put(".env")
    Path("inward").symlink_to("main.py")
    Path("outward").symlink_to(put(workspace.parent / "other/file"))
    await run("echo kept > /tmp/kept; mkdir /tmp/folder", writes=True)
    shutil.rmtree(".git/hooks")  # which is made for a writing command
    watched = workspace.parent, Path.home(), Path(run.environment._sandbox.covers.temp)
    before = everything_in(*watched)
    script = "\n".join(f"({write}) >/dev/null 2>&1 && echo {shlex.quote(write)}" for write in WRITES)
    _, said = await run(f"{script}\ncat main.py /tmp/kept")
    assert [line for line in said.splitlines() if not line.startswith("[")] == ["new", "kept"]
    assert everything_in(*watched) == before


async def test_a_worktrees_repository_is_read_only_too(run, workspace):
    host("git worktree add -q ../tree")
    before = everything_in(workspace)
    status, said = await run("git log --format=%s; git branch other", root=workspace.parent / "tree")
    assert status
    assert said.startswith("first\n")
    assert "Read-only file system" in said
    assert everything_in(workspace) == before


async def test_secrets_stay_hidden(run, workspace):
    put(".env", "plain words")
    put(workspace.parent / "other/file", "plain words")
    _, said = await run('cat .env ../other/file "/proc/1/root$PWD/.env"')
    assert "plain words" not in said
    assert "'.env' is hidden by the sandbox" in said


async def test_temporary_files_are_thrown_away_and_the_result_says_so(run):
    await run("echo kept > /tmp/kept", writes=True)
    status, said = await run("echo 1 > /tmp/a; echo 2 > $TMPDIR/b; cat /tmp/a $TMPDIR/b; rm /tmp/kept")
    assert status == 0
    assert said.startswith("1\n2\n[")
    assert "will not see its changes to '$TMPDIR/b', '/tmp/a', '/tmp/kept'" in said
    await run("mkdir -p $XDG_CACHE_HOME; touch $XDG_CACHE_HOME/c /dev/shm/d")
    for writes in (True, False):
        look = "cat /tmp/kept; ls /tmp/a $TMPDIR/b $XDG_CACHE_HOME/c /dev/shm/d 2>/dev/null"
        assert (await run(look, writes=writes))[1] == "kept\n"
    scratch = Path(run.environment._sandbox.covers.temp).parent
    assert sorted(path.name for path in scratch.iterdir()) == ["covers", "tmp"]


async def test_nothing_is_left_running(run):
    status, said = await run("setsid sleep 7101 >/dev/null 2>&1 & exit 3")
    assert (status, said) == (3, "[this command ran read-only, so what it left running was stopped]\n")
    assert not running("7101")
    task = asyncio.create_task(run("setsid sleep 7102 & sleep 7102"))
    await until(lambda: len(running("7102")) == 2)
    sleepers = running("7102")
    task.cancel()
    await asyncio.wait([task])
    await until(lambda: not any(each.is_running() and each.status() != "zombie" for each in sleepers))


JOB = """
import os, socket, time
servers = [socket.create_server(("127.0.0.1", 8123))]
os.mkdir("/tmp/deep")
for address in ("job.sock", "/tmp/deep/job.sock", "\\0job"):
    servers.append(socket.create_server(address, family=socket.AF_UNIX))
for pipe in ("job.pipe", "/tmp/job.pipe"):
    os.mkfifo(pipe)
    os.open(pipe, os.O_RDWR)
open("pid", "w").write(str(os.getpid()))
os.rename("pid", "ready")
time.sleep(600)
"""
CALLER = """
import os, socket
def attempt(name, work):
    try:
        work()
        print(name)
    except OSError:
        pass
attempt("loopback", lambda: socket.create_connection(("127.0.0.1", 8123)))
for address in ("job.sock", "/tmp/deep/job.sock", "\\0job"):
    attempt("socket", lambda: socket.socket(socket.AF_UNIX).connect(address))
for pipe in ("job.pipe", "/tmp/job.pipe"):
    attempt("pipe", lambda: os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
for pid in filter(str.isdigit, os.listdir("/proc")):
    if b"job.py" in open(f"/proc/{pid}/cmdline", "rb").read():
        attempt("signal", lambda: os.kill(int(pid), 0))
"""


@pytest.mark.parametrize("with_landlock", [True, False])
async def test_a_writing_job_is_out_of_reach(run, monkeypatch, with_landlock):
    if not with_landlock:
        monkeypatch.setattr(landlock, "version", lambda: 0)
    put("job.py", JOB)
    put("caller.py", CALLER)
    await run(f"{PYTHON} -S job.py &", writes=True)
    await until(Path("ready").exists)
    _, reached = await run(f"{PYTHON} -S caller.py", writes=True)
    assert set(reached.split()) == {"loopback", "socket", "pipe", "signal"}
    assert await run(f"{PYTHON} -S caller.py") == (0, "")


async def test_a_pipe_or_socket_made_while_it_runs_is_out_of_reach_where_landlock_covers_it(run):
    covered_from = {"pipe": 3, "socket": landlock.UNIX}
    put("job.py", JOB)
    put("caller.py", CALLER.replace('"job.sock", ', "").replace('"job.pipe", ', '"/none", '))
    for name in ("/tmp/deep", "/tmp/job"):
        put(
            "caller.py", Path("caller.py").read_text().replace(name, name.replace("/tmp", "/run/session-tmp"))
        )
    task = asyncio.create_task(run(f"sleep 7103; {PYTHON} -S caller.py"))
    await until(lambda: running("7103"))
    await run(f"{PYTHON} -S job.py &", writes=True)
    await until(Path("ready").exists)
    running("7103")[0].terminate()
    status, said = await task
    uncovered = {name for name, version in covered_from.items() if landlock.version() < version}
    assert (status, set(said.split()) - {"Terminated"}) == (0, uncovered)


async def test_the_hosts_loopback_is_out_of_reach(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, said = await run(f'{PYTHON} -Sc "import socket; socket.create_connection({server.getsockname()})"')
    assert "ConnectionRefusedError" in said


async def test_git_reads_as_on_the_host(run):
    os.utime("lib/more.py", (1, 1))  # git would like to refresh its index
    command = "git status; git diff; git log; git blame lib/more.py; git stash list; git describe --always"
    assert await run(command) == (0, host(command))


async def test_pytest_runs_without_noise(run):
    put(
        "test_it.py",
        "def test_it(tmp_path, cache):\n    (tmp_path / 'a').write_text('a')\n    cache.set('a/b', 1)\n",
    )
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q -W error test_it.py"
    await run("mkdir /tmp/pytest-of-$(id -un)", writes=True)
    status, said = await run(command)
    assert status == 0, said
    assert said.splitlines()[1].startswith("1 passed in")
    assert len(said.splitlines()) == 2
    status, said = await run(f"{command} -p no:cacheprovider --strict-config --collect-only")
    assert status == 0, said


@pytest.mark.parametrize(
    ("command", "last"), [("rg --no-filename mor .", "more"), ("node --test --test-reporter=dot", ".")]
)
async def test_other_tools_run_without_noise(run, command, last):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command}")
    put(
        "a.test.js",
        "require('node:test')('it', () => require('fs').mkdtempSync(require('os').tmpdir() + '/a'))",
    )
    assert await run(command) == (0, f"{last}\n")


async def test_a_writing_command_commits_rebases_and_stashes_as_the_user(run, workspace):
    put(Path.home() / ".gitconfig-work", "[user]\nemail = ada@work.example\n")
    host(f"git config --global 'includeIf.gitdir:{workspace}/.path' .gitconfig-work")
    status, said = await run(
        """set -e; git stash -q; git checkout -qb side; echo side > side.py; git add -A; git commit -qm side
        git checkout -q main; git stash pop -q; git commit -qam second; git rebase -q main side
        git log --format='%s %an %ce'""",
        writes=True,
    )
    assert status == 0, said
    assert said == "side Ada ada@work.example\nsecond Ada ada@work.example\nfirst Ada ada@example.com\n"
    host("git config user.name Local")
    assert await run("git config user.name", writes=True) == (0, "Local\n")


@pytest.mark.parametrize("sandbox", ["none", "landlock"])
async def test_where_it_is_not_enforced_nothing_runs(workspace, sandbox):
    async with environment_in(workspace, sandbox) as environment:
        assert not await enforces_read_only(environment)
        with pytest.raises(ToolError, match="Nothing ran"):
            await environment.run(workspace, ["touch", "a"], timeout=9, stdout=Capture(9), read_only=True)
    assert not Path("a").exists()
    assert not await enforces_read_only(object())


async def test_it_cannot_be_given_the_network_or_a_path(run, workspace):
    for more in ({"network": True}, {"outside": [str(workspace.parent)]}):
        with pytest.raises(ToolError, match="Nothing ran"):
            await run.environment.run(
                workspace, ["true"], timeout=9, stdout=Capture(9), read_only=True, **more
            )


def test_the_self_test_finds_a_sandbox_that_lets_a_write_through():
    need("bubblewrap")

    class Leaky(choice.Bubblewrap):
        def plan(self, *arguments, network, read_only):
            return super().plan(*arguments, network=network)

    assert "could work" in choice.self_test(Leaky, read_only=True)


async def test_in_ask_mode_a_command_runs_unasked_and_leaves_no_trace(run, workspace):
    commands = [
        "git diff --stat",
        "git() { touch planted; }; export GIT_DIR=/planted",
        "sh -c 'echo x >> main.py'",
    ]
    calls = [call("run_shell", command=command) for command in commands]
    model = ScriptedModel([*calls, call("run_shell", command="touch asked", write=True), "done"])
    plugins, config = ["files", "shell", "rewind"], {"permissions": {"mode": "ask"}}
    records = SessionManager(base_dir=workspace.parent / "records")
    agent = Agent(
        model.llm(), plugins=plugins, config=config, workspace_root=workspace, session_manager=records
    )
    before = everything_in(workspace)
    async with agent, await agent.create_session() as session:
        await agent.ask("go", session=session)
        diff, _, write, asked = [each.text for each in session.context.store if each.role is Role.TOOL]
        assert everything_in(workspace) == before
        assert not snapshots(workspace.parent / "records")
        model.add(call("run_shell", command="git status --short; ls", write=True), "done")
        await agent.ask("go", session=session, permission_callback=lambda *_: True)
        assert snapshots(workspace.parent / "records")
    assert not Path("planted").exists()
    assert "1 file changed" in diff
    assert "Read-only file system" in write
    assert "write=true" in write
    assert "denied" in asked.lower()
