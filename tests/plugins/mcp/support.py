"""Servers to test against, and a short way to call their tools."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock

from minimal_agent import Agent
from minimal_agent.testing import call

HERE = Path(__file__).parent


def plain(*flags, **settings):
    return {"command": [sys.executable, "-S", str(HERE / "plain_server.py"), *flags], **settings}


def agent_with(scripted, *, mode="auto", wait=60, more=None, **servers):
    config = {"mcp": {"servers": servers, "wait": wait}, "permissions": {"mode": mode}} | (more or {})
    return Agent(
        scripted.llm(), plugins=["mcp", "hooks", "threats"], config=config, workspace_root=Path.cwd()
    )


async def use(agent, session, scripted, tool, /, **arguments):
    scripted.add(call(tool, **arguments), "Done.")
    await agent.ask("Go.", session=session)
    return next(each.text for each in reversed(scripted.requests[-1].messages) if each.role == "tool")


def offered(scripted):
    return {tool.name for tool in scripted.requests[-1].tools or ()}


def pids():
    return [int(line) for line in Path("pids").read_text().split()]


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def installed(name, env, *commands):
    folder = Path(env.get("XDG_CACHE_HOME") or Path(env["HOME"], ".cache"), "minimal-agent-tests", name)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "ready").exists():
            for command in commands:
                subprocess.run(command, cwd=folder, env=env, check=True)
            (folder / "ready").touch()
    return folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()
