"""Real sandboxes, on files and servers that the tests set up."""

import asyncio
import os
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from minimal_agent import Agent, Role, SessionManager
from minimal_agent.testing import PluginSite, ScriptedModel, call
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import Capture, EnvironmentConfig, ReadableFolders
from minimal_agent_plugins.environment.checks import _finding
from minimal_agent_plugins.environment.confined import ConfinedEnvironment
from minimal_agent_plugins.environment.sandbox import choice, landlock
from minimal_agent_plugins.environment.sandbox.bubblewrap import Bubblewrap
from minimal_agent_plugins.environment.sandbox.plan import Launch
from minimal_agent_plugins.permissions.config import PermissionsConfig
from minimal_agent_plugins.permissions.rules import DeniedPaths
from tests.plugins.environment.support import alive, all_die, pids_in
from tests.support import until

GIT = "git -c user.name=A -c user.email=a@example.com"
whole = pytest.mark.parametrize("box", ["bubblewrap"], indirect=True)


def need(name):
    if why := choice.BACKENDS[name].missing():
        pytest.skip(f"needs {name}: {why}")


def put(path, text="hunter2"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def host(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def running(marker):
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if process.cmdline() == ["sleep", marker] else []
    return found


def open_descriptors():
    """Each with what it is open on, since a number that was closed is used again."""
    found = set()
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found.add((link.name, link.readlink()))
    return found


@pytest.fixture(params=["bubblewrap", "landlock"])
async def box(request, workspace):
    need(request.param)
    session = SessionManager().create_session(model="m", backend="b", workspace_root=workspace)
    policy = DeniedPaths(
        PermissionsConfig(deny=[{"path": "a/private"}, {"path": "vendor", "access": "write"}])
    )
    config = EnvironmentConfig(sandbox=request.param)
    async with ConfinedEnvironment(session.context.session, ReadableFolders(), config, policy) as environment:

        async def run(command, root=workspace, timeout=20, **more):
            out = Capture(5000)
            status = await environment.run(root, ["sh", "-c", command], timeout=timeout, stdout=out, **more)
            return status, out.text

        run.environment, run.name, run.records = (
            environment,
            request.param,
            session.context.session.records_dir,
        )
        yield run


async def test_only_the_workspace_and_a_private_folder_can_be_written(box, workspace):
    outside = put(workspace.parent / "other/file")
    assert await box('echo 1 > f; echo 2 > "$TMPDIR/t"') == (0, "")
    assert await box('cat f "$TMPDIR/t"') == (0, "1\n2\n")
    for command in (f"echo > {outside}", "touch ../new", "touch ~/new", f"ln -s {outside} l; echo > l"):
        assert (await box(command))[0], command
    assert outside.read_text() == "hunter2"
    assert await box.environment.sandboxed() == (box.name == "bubblewrap")


async def test_the_users_other_files_and_variables_cannot_be_read(box, monkeypatch):
    names = [".ssh/id_rsa", ".aws/credentials", "project/.env", ".minimal_agent/config.toml", "tool/.env"]
    files = " ".join(str(put(Path.home() / name)) for name in names)
    put(Path.home() / "tool/lib/data", "visible")
    put(Path.home() / "tool/bin/program")
    monkeypatch.setenv("PATH", f"{Path.home()}/tool/bin:{os.environ['PATH']}")
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as ours:
        _, text = await box(f"cat {files} ~/tool/lib/data /proc/{ours.pid}/environ; env")
    assert "visible" in text
    assert "hunter2" not in text
    assert (await box(f"cat /proc/{os.getpid()}/environ"))[0]


@pytest.mark.parametrize("kind", ["tcp", "udp", "path", "abstract"])
async def test_the_hosts_sockets_are_out_of_reach_and_the_network_can_be_asked_for(box, workspace, kind):
    since = {"tcp": landlock.TCP, "udp": landlock.UDP, "path": landlock.UNIX, "abstract": landlock.SCOPES}
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    style = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    address = {"path": str(workspace.parent / "s"), "abstract": f"\0test-{os.urandom(8).hex()}"}
    with socket.socket(family, style) as server:
        server.bind(address.get(kind, ("127.0.0.1", 0)))
        server.setblocking(False)
        if kind != "udp":
            server.listen()
        code = f"s = socket.socket({family:d}, {style:d}); s.connect({server.getsockname()!r}); s.send(b'x')"
        put("client.py", f"import socket; {code}")

        async def reached(**more):
            await box(f"{sys.executable} -S client.py", **more)
            with suppress(BlockingIOError):
                return bool(server.recv(1)) if kind == "udp" else not server.accept()[0].close()
            return False

        assert await box("true", network=True) == (0, "")
        old = landlock.version() < since[kind]
        assert await reached() == (old and box.name == "landlock")
        open_anyway = old and (kind == "abstract" or box.name == "landlock")
        assert await reached(network=True) == (family == socket.AF_INET or open_anyway)


async def test_an_outside_path_opens_for_one_command(box, workspace):
    folder = put(workspace.parent / "data/in", "1").parent
    assert await box(f"cp {folder}/in {folder}/out", outside=[str(folder)]) == (0, "")
    assert (folder / "out").read_text() == "1"
    assert (await box(f"cat {folder}/in"))[0]
    put(Path.home() / ".ssh/config")
    Path("link").symlink_to(folder)
    before = open_descriptors()
    for path, why in [("~/.ssh", "credential"), ("link", "leads to"), ("~/no", "not exist"), ("/", "cannot")]:
        with pytest.raises(ToolError, match=why):
            await box("true", outside=[path])
    assert open_descriptors() <= before


async def test_git_and_a_virtualenv_work_in_a_repository_and_its_worktree(box, workspace):
    host(f"git init -q; {GIT} commit -q --allow-empty -m 0; git worktree add -q ../tree")
    host(f"{sys.executable} -m venv --without-pip .venv")
    put(".env")
    commit = f"echo 1 > f && git add f && {GIT} commit -qm 1 && git log -1 --format=%s"
    assert await box(commit) == (0, "1\n")
    assert await box(commit, root=workspace.parent / "tree") == (0, "1\n")
    put("test_a.py", "import unittest\nclass A(unittest.TestCase):\n    def test(self): assert 1")
    assert "OK" in (await box(".venv/bin/python -m unittest"))[1]
    assert "?? test_a.py" in (await box("git status --short ..", root=put("sub/f").parent.absolute()))[
        1
    ].replace("../", "")


async def test_timeouts_cancels_and_closing_end_all_that_was_started(box):
    assert (await box("echo a; sleep 301 & sleep 301", timeout=1)) == (None, "a\n")
    task = asyncio.create_task(box("sleep 302"))
    await until(lambda: running("302"))
    [cancelled] = running("302")
    task.cancel()
    await asyncio.wait([task])
    await all_die([cancelled.pid])
    await box("sleep 303 & echo $! > pid")
    assert await box("kill -0 $(cat pid)") == (0, "")
    left = await pids_in(Path("pid"), 1)
    assert alive(*left)
    await box.environment.__aexit__()
    await all_die(left)


@whole
async def test_a_background_server_can_be_reached_and_stopped_by_later_commands(box):
    put("page", "served")
    await box(f"{sys.executable} -m http.server -b 127.0.0.1 8123 >log 2>&1 & echo $! > pid")
    put(
        "get.py",
        "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8123); c.request('GET', '/page')\n"
        "print(c.getresponse().read().decode())",
    )
    wait = "until grep -q Serving log; do sleep 0.02; done"
    assert await box(f"{wait}; {sys.executable} -S get.py && kill $(cat pid)") == (0, "served\n")


@whole
async def test_secrets_in_the_workspace_stay_unread_even_if_they_appear_later(box, workspace):
    put("a/b/plain", "1")
    await asyncio.sleep(0.1)
    await box("true")
    names = [
        ".env",
        "a/b/.ENV.local",
        "a/id_rsa",
        "a/.aws/x",
        "a/private/x",
        "k.pem",
        "linked",
        box.records / "x",
    ]
    files = " ".join(str(put(name)) for name in names)
    Path("prod.env").symlink_to("linked")
    put("cacert.pem", "-----BEGIN CERTIFICATE-----")
    put(".env.example", "example")
    moves = "mv a z; mv .env e; ln .env h; cat z/private/x e h"
    _, text = await box(f"cat {files} cacert.pem .env.example /proc/1/root{workspace}/.env; {moves}")
    assert "hunter2" not in text
    assert "CERTIFICATE-----example" in text
    assert await box(f"{sys.executable} -Sc \"import os; os.rename('a/b/plain', 'plain')\"") == (0, "")


@whole
async def test_a_folder_that_cannot_be_listed_hides_nothing_from_the_check(box):
    put("a/.env")
    await box("chmod 0 a")
    assert "hunter2" not in (await box("chmod 700 a; cat a/.env"))[1]
    Path("a").chmod(0o700)


@whole
async def test_settings_and_what_git_runs_cannot_be_changed(box, workspace):
    host(f"git init -q; git init -q x/y; rm -r x/y/.git/hooks; {GIT} commit -q --allow-empty -m 0")
    host("git worktree add -q tree; git worktree add -q ../far; git config core.hooksPath checks")
    for name in ("minimal_agent.toml", "vendor/f", "checks/pre-commit"):
        put(name, "")
    files = """.git/config .git/hooks/pre-commit x/y/.git/config x/y/.git/hooks/post-commit tree/.git vendor/f
    .git/worktrees/tree/commondir minimal_agent.toml .minimal_agent/new checks/pre-commit"""
    for name in files.split():
        assert (await box(f"echo x >> {name}"))[0], name
    for name in (".git", ".git/hooks", ".git/config", "x", "x/y", "tree", "minimal_agent.toml"):
        assert (await box(f"mv {name} moved"))[0], name
    assert (await box(f"echo x >> {workspace}/.git/config", root=workspace.parent / "far"))[0]
    assert "undone" in (await box("echo ../x > .git/commondir"))[1]
    assert not Path(".git/commondir").exists()


@whole
async def test_a_linked_hooks_folder_is_put_back(box):
    host("git init -q; mv .git/hooks hooks; ln -s ../hooks .git/hooks")
    assert (await box("touch hooks/pre-commit"))[0]
    await box("rm .git/hooks; mkdir .git/hooks")
    assert Path(".git/hooks").readlink() == Path("../hooks")


async def play(sandbox, *calls):
    model, asked = ScriptedModel([*calls, "done"]), []
    config = {"permissions": {"mode": "auto"}, "environment": {"sandbox": sandbox}}
    agent = Agent(model.llm(), plugins=["shell"], config=config, workspace_root=Path.cwd())
    session = await agent.create_session()

    async def answer(question):
        asked.append(str(question))
        return "no"

    with session.questions.attach(answer):
        await agent.ask("go", session=session)
    return [m.text for m in session.context.store if m.role is Role.TOOL], asked


async def test_in_auto_only_what_goes_beyond_the_sandbox_asks(workspace):
    need("bubblewrap")
    results, asked = await play(
        "auto",
        call("run_shell", command="mkdir a; cd a; export A=1"),
        call("run_shell", command="echo $A ${PWD##*/}; touch ~/f"),
        call("run_shell", command="true", network=True, outside=[str(workspace.parent)]),
    )
    assert results[1].startswith("1 a\n")
    assert "name it in outside" in results[1]
    [question] = asked
    assert "with the network" in question
    assert f"{workspace.parent}" in question


@pytest.mark.parametrize("sandbox", ["landlock", "none"])
async def test_without_the_whole_sandbox_commands_ask_and_doctor_says_why(workspace, sandbox):
    need("landlock")
    assert len((await play(sandbox, call("run_shell", command="touch f")))[1]) == 1
    assert not Path("f").exists()
    assert _finding(sandbox).level == "warning"


@whole
async def test_a_python_whose_home_is_named_with_two_dots_is_sandboxed(box, monkeypatch, tmp_path):
    for name in ("project", "python"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(sys, "base_prefix", f"{tmp_path}/project/../python")
    assert await box("echo ran") == (0, "ran\n")


async def test_a_refusal_in_auto_says_that_the_sandbox_is_missing(scripted, workspace):
    scripted.add(call("run_shell", command="touch f"), "Refused.")
    config = {"environment": {"sandbox": "none"}, "permissions": {"mode": "auto"}}
    await Agent(scripted.llm(), plugins=["shell"], config=config, workspace_root=workspace).ask("Go.")
    assert "not fully sandboxed" in scripted.requests[-1].messages[-1].text


async def test_a_named_backend_that_is_absent_runs_nothing(workspace):
    absent = "bubblewrap" if sys.platform == "darwin" else "seatbelt"
    [result], asked = await play(absent, call("run_shell", command="touch f"))
    assert "does not work here" in result
    assert not asked
    assert _finding(absent).level == "error"


def test_a_backend_that_confines_nothing_fails_its_self_test():
    class Open(Bubblewrap):
        def launch(self, plan):
            return Launch([], plan.temp)

    assert choice.self_test(Open).endswith(
        "connect, read outside, read secrets, read variables, rename .git, write git's "
        "settings, write outside"
    )


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
@pytest.mark.parametrize(
    "pattern", ["sdk/a/b", "sdk/a/b/data", "SDK/*/b/", "sdk/**/data", "**/b", "link/a/b"]
)
async def test_a_denied_path_deep_in_a_toolchain_cannot_be_read(workspace, monkeypatch, sandbox, pattern):
    need(sandbox)
    top = workspace.parent
    denied, other = put(top / "sdk/a/b/data"), put(top / "sdk/a/other", "open")
    (top / "link").symlink_to(top / "sdk")
    monkeypatch.setenv("JAVA_HOME", str(top / "sdk"))
    model = ScriptedModel([call("run_shell", command=f"cat {denied} {other}"), lambda r: r.messages[-1].text])
    permissions = {"allow": ["run_shell"], "deny": [{"path": f"{top}/{pattern}"}]}
    config = {"permissions": permissions, "environment": {"sandbox": sandbox}}
    result = await Agent(model.llm(), plugins=["shell"], config=config, workspace_root=workspace).ask("go")
    assert "open" in result.text and "hunter2" not in result.text


@pytest.mark.parametrize("folder", [".venv", "."])
async def test_the_agents_own_installation_is_read_only(workspace, monkeypatch, folder):
    need("bubblewrap")
    await play("auto", call("run_shell", command="true"))  # the self-test needs the real prefix
    monkeypatch.setattr(sys, "prefix", str(workspace / folder))
    code = put(Path(sysconfig.get_path("purelib", "venv", {"base": folder}), "code.py"), "old")
    calls = [
        call("write_file", file_path=str(code.with_name("new.pth")), content="x"),
        call("run_shell", command=f"echo new > {code}"),
        call("run_shell", command=f"mv {code.parts[0]} away"),
        call("run_shell", command=f"cat {code} > ordinary"),
    ]
    model = ScriptedModel([*calls, "done"])
    config = {"permissions": {"mode": "auto"}}
    agent = Agent(model.llm(), plugins=["files", "shell"], config=config, workspace_root=workspace)
    session = await agent.create_session()
    await agent.ask("go", session=session)
    results = [m.text for m in session.context.store if m.role is Role.TOOL]
    assert all("its plugins runs from there" in result for result in results[:3]), results
    assert list(code.parent.iterdir()) == [code] and Path("ordinary").read_text() == "old"


async def test_a_plugin_that_is_installed_from_the_workspace_is_read_only(workspace):
    need("bubblewrap")
    with PluginSite(workspace / "dice" / "src") as site:
        module = site.install("dice", "# harmless")
        calls = [
            call("write_file", file_path="dice/src/sitecustomize.py", content="x"),
            call("run_shell", command=f"echo new > dice/src/{module}.py"),
            call("run_shell", command="echo new > dice/README.md"),
        ]
        model = ScriptedModel([*calls, "done"])
        config = {"permissions": {"mode": "auto"}}
        await Agent(model.llm(), plugins=["files", "shell"], config=config, workspace_root=workspace).ask(
            "go"
        )
    assert Path(f"dice/src/{module}.py").read_text() == "# harmless"
    assert not Path("dice/src/sitecustomize.py").exists() and Path("dice/README.md").exists()


@pytest.mark.parametrize("choice", ["session", "always"])
async def test_a_grant_for_a_sandboxed_command_does_not_hold_without_the_sandbox(workspace, choice):
    need("bubblewrap")
    session_id, asked = None, []

    async def answer(question):
        asked.append(sandbox)
        return choice

    for sandbox in ("auto", "auto", "none", "none"):
        model = ScriptedModel([call("run_shell", command="true", write=True), "done"])
        config = {"environment": {"sandbox": sandbox}}
        agent = Agent(model.llm(), plugins=["shell"], config=config, workspace_root=workspace)
        session = await (agent.load_session(session_id) if session_id else agent.create_session())
        with session.questions.attach(answer):
            session_id = (await agent.ask("go", session=session)).session_id
    assert asked == ["auto", "none"]


@whole
async def test_what_starts_the_sandbox_loads_no_library_from_the_workspace(box, workspace, monkeypatch):
    put("libcap.so.2", "bwrap needs this library, and the shell does not")
    for value in (f"/usr/lib/none:{workspace}", "/usr/lib/none:"):  # an empty entry is the current folder
        monkeypatch.setenv("LD_LIBRARY_PATH", value)
        assert await box("echo $LD_LIBRARY_PATH") == (0, f"{value}\n")
