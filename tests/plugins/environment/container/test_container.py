import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager

import psutil
import pytest

from minimal_agent import Agent, Role
from minimal_agent._plugins.selection import select
from minimal_agent.config import Config
from minimal_agent.plugins import Runtime
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import Capture, Environment
from minimal_agent_plugins.environment.checks import check_sandbox
from minimal_agent_plugins.environment.container.checks import check_container
from minimal_agent_plugins.environment.container.environment import ContainerEnvironment
from tests.support import until

IMAGE = "localhost/minimal-agent-test"
# Nested in another container, podman can use neither its default runtime nor its default limits.
FLAGS = ["--runtime=runc", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
SETTINGS = {"image": IMAGE, "engine": "podman", "run_flags": FLAGS}


def podman(*arguments):
    return subprocess.run(["podman", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    for program in ("podman", "runc", "busybox"):
        if not shutil.which(program):
            pytest.skip(f"needs {program} (Debian: podman, runc and busybox-static)")
    top = tmp_path_factory.mktemp("podman")
    (top / "root/bin").mkdir(parents=True)
    busybox = shutil.copy(shutil.which("busybox"), top / "root/bin")
    subprocess.run([busybox, "--install", top / "root/bin"], check=True)
    with tempfile.TemporaryDirectory() as run, pytest.MonkeyPatch.context() as patch:
        settings = f'[storage]\ndriver = "vfs"\nrunroot = "{run}"\n'
        settings += f'graphroot = "{top}/store"\nrootless_storage_path = "{top}/store"\n'
        (top / "storage.conf").write_text(settings)
        patch.setenv("CONTAINERS_STORAGE_CONF", str(top / "storage.conf"))
        podman("--runtime=runc", "import", shutil.make_archive(top / "image", "tar", top / "root"), IMAGE)
        yield


@pytest.fixture
def image(storage):
    yield
    assert not podman("ps", "--all", "--quiet")


def agent_of(model, workspace, container=SETTINGS, **config):
    return Agent(
        model.llm(),
        [],
        plugins=["files", "shell", "container"],
        config={"container": container, "permissions": {"mode": "auto"}, **config},
        workspace_root=workspace,
    )


async def results(workspace, calls, **settings):
    agent = agent_of(ScriptedModel([*calls, "done"]), workspace, **settings)
    async with agent, await agent.create_session() as session:
        await agent.ask("go", session=session)
        return [message.text for message in session.context.store if message.role is Role.TOOL]


@asynccontextmanager
async def shell(workspace, **settings):
    agent = agent_of(ScriptedModel([]), workspace, **settings)
    async with agent, await agent.create_session() as session:
        environment = await session.provide(Environment)

        async def run(command, timeout=20, **asked):
            output = Capture(10_000)
            argv = ["sh", "-c", command]
            return await environment.run(
                workspace, argv, timeout=timeout, stdout=output, **asked
            ), output.text

        yield run


def sleeping(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


async def test_in_auto_the_file_tools_and_the_shell_share_one_tree(image, workspace):
    calls = [
        call("write_file", file_path="src/a.txt", content="from the tool"),
        call("run_shell", command=f"cd src; export X=1; cat {workspace}/src/a.txt; echo inside > b.txt"),
        call("run_shell", command="echo $X $PWD; ls /usr; exit 7"),
        call("read_file", file_path="src/b.txt"),
    ]
    _, first, second, read = await results(workspace, calls)
    assert "from the tool" in first and "inside" in read
    assert f"1 {workspace}/src" in second and "No such file" in second and "exit status 7" in second
    assert (workspace / "src/b.txt").stat().st_uid == os.getuid()


async def test_secrets_are_hidden_and_settings_read_only(image, workspace, monkeypatch):
    hidden = [".env", 'a,b "c":d=e/id_rsa', "private/plan", ".ssh/config"]
    fixed = [".git/config", ".git/hooks/pre-commit", "minimal_agent.toml"]
    for name in (*hidden, *fixed):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("hunter2" if name in hidden else "# kept")
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    monkeypatch.setenv("https_proxy", "http://me:hunter2@proxy.invalid")
    monkeypatch.setenv("MYAPP_MODE", "passed")
    settings = {"permissions": {"deny": [{"path": "private"}]}, "environment": {"pass_env": ["MYAPP_*"]}}
    async with shell(workspace, **settings) as run:
        _, seen = await run("chmod -R u+rx .env private; grep -r hunter .; env")
        assert "hunter2" not in seen and "MYAPP_MODE=passed" in seen
        for attempt in (*(f"echo x > {name}" for name in fixed), "mv .git old", "touch .git/hooks/new"):
            assert (await run(attempt))[0], attempt
        assert await run("touch .git/index /tmp/kept") == (0, "")
        (workspace / "new").write_text("hunter2")
        (workspace / "new").replace(workspace / ".env")
        (workspace / "later.pem").write_text("hunter2")
        _, seen = await run("cat .env later.pem; ls /tmp")
        assert "hunter2" not in seen and "kept" in seen
        assert len(podman("ps", "--quiet").split()) == 1


async def test_committed_keys_are_shown_and_hidden_files_have_stand_ins(image, workspace):
    script = """git init -q; echo test key > a.key; echo committed > .env.test; git add .
    git -c user.name=A -c user.email=a@example.com commit -qm 0; echo hunter2 | tee .env > .env.test
    printf 'save-exact=true\\n_auth=hunter2' > .npmrc
    printf 'ignore-scripts=true\\n_auth=hunter2' > ~/.npmrc"""
    subprocess.run(["/bin/sh", "-ec", script], check=True)
    lists = "cat $(sed -n 's/excludesfile = \"\\(.*\\)\"/\\1/p' $GIT_CONFIG_VALUE_0)"
    commands = [f"cat a.key .env* .npmrc $npm_config_userconfig; {lists}; echo new > a.key", "cat a.key"]
    first, second = await results(workspace, [call("run_shell", command=each) for each in commands])
    assert {"test key", "committed", "save-exact=true", "ignore-scripts=true", "/.env"} <= set(
        first.split("\n")
    )
    assert "hunter2" not in first and "'.env.test' has uncommitted changes" in first
    assert second == "new"


async def test_the_network_and_outside_paths_last_for_the_command_that_asked(
    image, workspace, tmp_path_factory
):
    other = tmp_path_factory.mktemp("other")
    (other / "note").write_text("outside")
    (other / ".env").write_text("hunter2")

    def greet(_, writer):
        writer.write(b"hello")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1") as server, shell(workspace) as run:
        reach = f"nc 127.0.0.1 {server.sockets[0].getsockname()[1]}; cd {other} && cat note .env; touch made"
        _, seen = await run(reach, network=True, outside=[str(other)])
        assert "hello" in seen and "outside" in seen and "hunter2" not in seen and (other / "made").exists()
        _, seen = await run(reach)
        assert "hello" not in seen and "outside" not in seen
        (workspace / "link").symlink_to(other)
        for path, why in [("~/.ssh", "credential"), (f"{workspace}/link", "leads to"), ("/", "cannot be")]:
            with pytest.raises(ToolError, match=why):
                await run("true", outside=[path])


async def test_a_worktree_can_write_its_repository_but_not_the_hooks(image, workspace):
    git = "git -c user.name=A -c user.email=a@example.com"
    script = f"git init -q; {git} commit -q --allow-empty -m 0; git worktree add -q ../tree"
    subprocess.run(["/bin/sh", "-ec", script], check=True)
    async with shell(workspace.parent / "tree") as run:
        await run(f"cd {workspace}/.git; touch objects/new hooks/new")
    assert (workspace / ".git/objects/new").exists() and not (workspace / ".git/hooks/new").exists()


async def test_a_timeout_or_a_cancel_kills_that_command_and_spares_background_jobs(image, workspace):
    async with shell(workspace) as run:
        job = (
            "(until [ -e go ]; do sleep 0.1; done; echo a; sleep 0.1; echo b; sleep 90001; true) & echo left"
        )
        assert await run(job) == (0, "left\n")
        (workspace / "go").touch()
        escaping = "echo begun; (setsid sleep 90002 &); env -i setsid sleep 90002 & sleep 90002"
        assert await run(escaping, timeout=2) == (None, "begun\n")
        task = asyncio.create_task(run("sleep 90003"))
        await until(lambda: sleeping("90003"))
        task.cancel()
        await asyncio.wait([task])
        await until(lambda: not sleeping("90002") and not sleeping("90003") and sleeping("90001"))
    assert not sleeping("90001")


async def test_what_no_mount_can_hold_is_put_back(image, workspace):
    (workspace / ".git").mkdir()
    (workspace / ".git/HEAD").write_text("ref: refs/heads/main")
    async with shell(workspace) as run:
        _, said = await run("echo ../evil > .git/commondir")
        assert "was undone" in said and not (workspace / ".git/commondir").exists()


async def test_a_container_that_was_removed_is_replaced(image, workspace):
    async with shell(workspace) as run:
        await run("true")
        podman("rm", "--force", "--all")
        await asyncio.sleep(0.5)
        assert await run("echo again") == (0, "again\n")


async def test_no_container_survives_kill_9_even_if_a_command_holds_it_open(image, workspace):
    program = f"""
import asyncio
from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel, call
model = ScriptedModel([call("run_shell", command="exec 5>/proc/1/fd/0; sleep 90004")])
config = {{"container": {SETTINGS!r}, "permissions": {{"mode": "auto"}}}}
agent = Agent(model.llm(), [], plugins=["shell", "container"], config=config, workspace_root=".")
asyncio.run(agent.ask("go"))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=workspace) as process:
        try:
            await until(lambda: sleeping("90004"))
        finally:
            process.kill()
    await until(lambda: not sleeping("90004") and not podman("ps", "--all", "--quiet"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": "localhost/absent"}, "podman pull localhost/absent"),
        ({"engine": "absent"}, "was not found"),
    ],
)
async def test_what_is_missing_is_named_and_nothing_runs_on_the_host(image, workspace, change, cause):
    [result] = await results(workspace, [call("run_shell", command="touch ran")], container=SETTINGS | change)
    assert cause in result and not (workspace / "ran").exists()
    [finding] = await check_container(runtime(container=SETTINGS | change))
    assert finding.level == "error" and cause in finding.text


async def test_an_engine_in_the_workspace_is_not_run(image, workspace, monkeypatch):
    (workspace / "bin").mkdir()
    (workspace / "bin/podman").write_text("#!/bin/sh\nexit 1")
    (workspace / "bin/podman").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
        [finding] = await check_container(runtime(container=SETTINGS))
    assert finding.level == "ok"


async def test_a_folder_swapped_for_a_link_as_the_container_starts_is_noticed(
    image, workspace, tmp_path_factory
):
    other = tmp_path_factory.mktemp("other")
    for folder in (workspace / ".git", other):
        (folder / "hooks").mkdir(parents=True)
    engine = other / "podman-late"
    swap = f"mv {workspace}/.git/hooks {workspace}/old; ln -s {other}/hooks {workspace}/.git/hooks"
    engine.write_text(f'#!/bin/sh\n[ "$1" != run ] || {{ {swap}; }}\nexec podman "$@"')
    engine.chmod(0o755)
    async with shell(workspace, container=SETTINGS | {"engine": str(engine)}) as run:
        with pytest.raises(ToolError, match="folders that were meant"):
            await run("true")


def runtime(**overrides):
    return Runtime(select(["container"]), Config.load(overrides=overrides))


async def test_it_applies_only_once_a_trusted_layer_sets_an_image(workspace):
    (workspace / "minimal_agent.toml").write_text(
        '[container]\nimage = "theirs"\nrun_flags = ["--privileged"]'
    )
    assert runtime().container.services[Environment].kind is not ContainerEnvironment
    assert await check_container(runtime()) == []
    assert [finding.subject for finding in await check_sandbox(runtime())] == ["sandbox"]
    assert await check_sandbox(runtime(container={"image": "mine"})) == []
    assert runtime(container={"image": "mine"}).container.services[Environment].kind is ContainerEnvironment


async def test_a_read_only_command_changes_nothing_and_reaches_no_job(image, workspace):
    (workspace / "file").write_text("old\n")
    (workspace / ".env").write_text("plain words")
    async with shell(workspace) as run:
        job = "mkfifo pipe /tmp/pipe; echo kept > /tmp/kept; sleep 600 3<>pipe 4<>/tmp/pipe &"
        assert await run(job) == (0, "")
        writes = ["touch new", "echo x >> file", "chmod 777 file", "mv file moved", "echo x >> /tmp/kept"]
        writes += [
            "echo x > pipe",
            "echo x > /tmp/pipe",
            "touch ~/.gitconfig",
            "touch /bin/new",
            "pidof sleep",
        ]
        script = "".join(f"({write}) 2>/dev/null && echo '{write}'\n" for write in writes)
        notes = Capture(1000)
        script += "grep plain .env; echo own > /tmp/own; cat file /tmp/kept /tmp/own; sleep 600 &"
        assert await run(script, read_only=True, stderr=notes) == (0, "old\nkept\nown\n")
        assert "will not see its changes to '/tmp/own'" in notes.text
        assert "what it left running was stopped" in notes.text
        assert len(podman("ps", "--all", "--quiet").split()) == 1
        notes = Capture(1000)
        assert await run("ls /tmp/own 2>/dev/null; ls", read_only=True, stderr=notes) == (0, "file\npipe\n")
        assert not notes.text


async def test_flags_that_could_open_a_container_make_commands_ask(image, workspace):
    async with shell(workspace, container=SETTINGS | {"run_flags": [*FLAGS, "--volume=data:/data"]}) as run:
        with pytest.raises(ToolError, match="cannot be kept from writing"):
            await run("true", read_only=True)


async def test_a_background_job_is_read_reached_and_stopped(image, workspace):
    (workspace / "page").write_text("served")
    fetch = "until wget -qO- 127.0.0.1:8080/page 2>/dev/null; do sleep 0.05; done"
    calls = [
        call("run_shell", command="echo up; httpd -f -p 127.0.0.1:8080", background=True),
        call("run_shell", command=fetch, timeout=30_000),
        call("shell_job", id=1, stop=True, offset=0),
        call("run_shell", command="pidof httpd"),
    ]
    _, fetched, stopped, left = await results(workspace, calls)
    assert (fetched, left) == ("served", "[exit status 1]")
    assert stopped.startswith("up\n") and stopped.endswith("[job 1: stopped]")
