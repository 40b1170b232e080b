import asyncio
import gc
import subprocess
import sys

import psutil
import pytest

from minimal_agent import ToolContext
from minimal_agent_plugins.environment.api import Capture, ReadableFolders
from minimal_agent_plugins.environment.host import EnvironmentConfig, HostEnvironment
from minimal_agent_plugins.environment.variables import scrubbed
from tests.plugins.environment.support import alive, all_die, pids_in


@pytest.fixture
async def host():
    async with HostEnvironment(ToolContext().session, ReadableFolders(), EnvironmentConfig()) as environment:
        yield environment


async def run(host, root, *argv, **more):
    out, err = Capture(1000), Capture(1000)
    status = await host.run(root, argv, stdout=out, stderr=err, **{"timeout": 20, **more})
    return status, out.text, err.text


async def test_arguments_stay_text_and_the_streams_stay_apart(host, tmp_path):
    script = 'cat; printf "%s" "$1" >&2; exit 3'
    result = await run(host, tmp_path, "sh", "-c", script, "sh", "$(touch f) *", stdin=b"in")
    assert result == (3, "in", "$(touch f) *")


async def test_large_input_that_is_never_read_does_not_hang(host, tmp_path):
    assert await run(host, tmp_path, "true", stdin=b"x" * 5_000_000) == (0, "", "")


async def test_a_missing_program_is_named(host, tmp_path):
    status, _, error = await run(host, tmp_path, "no-such-program")
    assert status == 127
    assert "no-such-program" in error


async def test_a_command_has_no_terminal_and_ordinary_signals(host, tmp_path):
    code = "import os, signal as s; print(os.getsid(0), s.getsignal(s.SIGINT) is s.default_int_handler)"
    _, out, _ = await run(host, tmp_path, sys.executable, "-c", code)
    session, handles_interrupt = out.split()
    assert not psutil.pid_exists(int(session))
    assert handles_interrupt == "True"


async def test_finished_commands_leave_no_process_or_descriptor(host, tmp_path):
    await run(host, tmp_path, "true")
    gc.collect()  # of what earlier tests left open
    us = psutil.Process()
    descriptors, children = us.num_fds(), set(us.children())
    await run(host, tmp_path, "sh", "-c", "sleep 0.3 & echo $! > pids")
    await all_die(await pids_in(tmp_path / "pids", 1))
    await run(host, tmp_path, "sleep", "300", timeout=0.05)
    await asyncio.gather(*(run(host, tmp_path, "cat", stdin=b"x") for _ in range(10)))
    await host.__aexit__()
    # Not equal: what an earlier test left may close meanwhile.
    assert us.num_fds() <= descriptors
    assert set(us.children()) <= children


async def test_a_background_job_can_keep_writing_until_the_session_closes(host, tmp_path):
    job = "(until [ -e go ]; do sleep 0.01; done; seq 30000 && echo $! $$ > wrote; exec sleep 300) & echo $!"
    _, pid, _ = await run(host, tmp_path, "sh", "-c", job)
    await run(host, tmp_path, "touch", "go")
    await pids_in(tmp_path / "wrote", 1)
    assert alive(int(pid))
    await host.__aexit__()
    await all_die([int(pid)])


OWNER = """
import asyncio, sys
from minimal_agent import ToolContext
from minimal_agent.tools.builtin import RunShell, RunShellInput

async def main():
    ctx = ToolContext()
    for command in sys.argv[1:]:
        await RunShell(".").invoke(RunShellInput(command=command), ctx)

asyncio.run(main())
"""
BACKGROUND = "set -m; nohup sleep 300 & echo $! >> pids"


async def test_nothing_outlives_a_program_that_closes_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", OWNER, BACKGROUND], cwd=tmp_path, check=True)
    await all_die(await pids_in(tmp_path / "pids", 1))


async def test_nothing_outlives_kill_9(tmp_path):
    foreground = "trap '' TERM HUP; echo $$ >> pids; echo $PPID >> pids; exec sleep 300"
    with subprocess.Popen([sys.executable, "-c", OWNER, BACKGROUND, foreground], cwd=tmp_path) as owner:
        try:
            pids = await pids_in(tmp_path / "pids", 3)
            assert all(map(alive, pids))
        finally:
            owner.kill()
    await all_die(pids)


def test_only_ordinary_variables_pass():
    ordinary = {"PATH": "/bin", "JAVA_HOME": "/j", "https_proxy": "http://proxy:80", "GIT_AUTHOR_NAME": "A"}
    others = {
        "OPENAI_API_KEY": "k",
        "INNOCENT": "k",
        "UV_PUBLISH_TOKEN": "k",
        "PIP_INDEX_URL": "https://me:pw@index.example/simple",
        "SSH_AUTH_SOCK": "/s",
        "BASH_ENV": "/rc",
    }
    assert scrubbed(ordinary | others, []) == scrubbed({}, []) | ordinary


def test_a_pattern_passes_variables_but_only_an_exact_name_passes_a_secret():
    variables = {"APP_MODE": "a", "APP_TOKEN": "b", "GH_TOKEN": "c"}
    assert scrubbed(variables, ["APP_*", "GH_TOKEN"]).keys() & variables.keys() == {"APP_MODE", "GH_TOKEN"}


def test_a_capture_keeps_both_ends():
    capture = Capture(6)
    for piece in (b"ab", b"cdefgh", b"i", b"jk"):
        capture.write(piece)
    assert capture.text == "abc\n[... 5 bytes left out ...]\nijk"
