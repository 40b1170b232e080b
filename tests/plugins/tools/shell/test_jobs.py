import asyncio
import re
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies as st

from minimal_agent import Agent, SessionManager
from minimal_agent.testing import call
from minimal_agent_plugins.environment.capture import WITHHELD
from minimal_agent_plugins.environment.sandbox import choice
from minimal_agent_plugins.tools.shell import output as output_module, tool as tool_module
from minimal_agent_plugins.tools.shell.api import CommandOutput, running_jobs
from minimal_agent_plugins.tools.shell.hints import errors_in, lacked_network, write_was_refused
from minimal_agent_plugins.tools.shell.job_tool import ShellJob
from minimal_agent_plugins.tools.shell.output import Output
from minimal_agent_plugins.tools.shell.slash import COMMANDS
from tests.plugins.environment.support import Chat, all_die, pids_in, until

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def quick_start(monkeypatch):
    monkeypatch.setattr(tool_module, "START_SECONDS", 0.01)


@pytest.fixture
async def tools(tools):
    tools.by_name["shell_job"] = ShellJob()
    yield tools
    await tools.ctx.session._scope.aclose()


async def open_chat(model, root, resume=None):
    manager = SessionManager(base_dir=root.parent / "records")
    agent = Agent(model.llm(), workspace_root=root, session_manager=manager, plugins=["shell"])
    session = await (agent.load_session(resume.session.session_id) if resume else agent.create_session())
    return Chat(model, agent, session)


async def read_until(tools, wanted, text=""):
    async with asyncio.timeout(20):
        while wanted not in text:
            text += await tools("shell_job", id=1, wait=20)
    return text


async def test_a_job_gives_each_piece_of_output_once_and_then_its_end(tools):
    started = await tools.shell(f"echo first; {UNTIL_GO}; echo second; exit 3", background=True)
    assert "[job 1: running" in started
    await read_until(tools, "first", started)
    assert await tools("shell_job", id=1) == "[no new output]\n[job 1: running]"
    tools.put("go")
    assert await tools("shell_job", id=1, wait=20_000) == "second\n[job 1: exit status 3]"
    assert (await tools("shell_job", id=1, offset=0)).startswith("first\nsecond\n")


@pytest.mark.parametrize("ending", ["; wait", ""])
async def test_stopping_a_job_kills_what_it_started(tools, ending):
    await tools.shell(f"sleep 300 & echo $! > pids{ending}", background=True)
    pids = await pids_in(tools.root / "pids", 1)
    assert (await tools("shell_job")).endswith("[running]")
    assert (await tools("shell_job", id=1, stop=True)).endswith("[job 1: stopped]")
    await all_die(pids)


async def test_a_wrong_id_gets_the_list(tools):
    assert await tools("shell_job", id=4) == "tool error: There is no job 4.\nThere are no jobs."
    assert "Give the job's id" in await tools("shell_job", stop=True)


async def test_a_later_command_reaches_a_jobs_server(tools):
    tools.put("page", "served")
    started = await tools.shell(f"{sys.executable} -u -m http.server 0 --bind 127.0.0.1", background=True)
    port = re.search(r"port (\d+)", await read_until(tools, "/) ...", started))[1]
    fetch = f"import urllib.request as u; print(u.urlopen('http://127.0.0.1:{port}/page').read())"
    command = f'no_proxy=127.0.0.1 {sys.executable} -c "{fetch}"'
    assert await tools.shell(command) == "b'served'"
    await tools("shell_job", id=1, stop=True)
    refused = await tools.shell(command)
    assert "refused" in refused
    assert "network=true" not in refused


async def test_long_output_can_be_paged_and_searched_whole(tools):
    assert "shell_job(id=1, offset=15000)" in await tools.shell("seq 40000")
    assert r"19999\n20000\n20001" in await tools("shell_job", id=1, search="20000")
    whole, offset = "", "0"
    while offset:
        text, _, rest = (await tools("shell_job", id=1, offset=int(offset))).partition("\n[")
        whole += text
        offset = "".join(re.findall(r"offset=(\d+)", rest))
    assert whole.split() == [str(number) for number in range(1, 40001)]


async def test_jobs_end_with_the_session_and_a_restart_says_so(tools, model):
    chat = await open_chat(model, tools.root)
    await chat.shell("seq 40000")
    await chat.results(call("run_shell", command="sleep 300 & echo $! > pids; wait", background=True))
    pids = await pids_in(tools.root / "pids", 1)
    assert running_jobs(chat.session.view) == ["sleep 300 & echo $! > pids; wait"]
    assert "- 2: `sleep 300 & echo $! > pids; wait`, running" in await COMMANDS[0].run(chat, "")
    await chat.session.aclose()
    await all_die(pids)
    resumed = await open_chat(model, tools.root, chat)
    assert "20001" in (await resumed.results(call("shell_job", id=1, search="20000")))[0]
    assert r"ended when the session was closed:\n2: sleep 300" in str(model.requests[-1])
    assert running_jobs(resumed.session.view) == []


async def test_the_person_can_stop_a_job(tools, model):
    chat = await open_chat(model, tools.root)
    await chat.results(call("run_shell", command="sleep 300", background=True))
    assert "/jobs stop ID" in await COMMANDS[0].run(chat, "stop 7")
    assert await COMMANDS[0].run(chat, "stop 1") == "- 1: `sleep 300`, stopped"


async def test_without_the_job_tool_nothing_points_to_it(tools, model):
    chat = await Chat.start(model, tools.root)
    assert "shell_job" not in await chat.shell("seq 40000")
    assert "no shell_job tool" in (await chat.results(call("run_shell", command="ls", background=True)))[0]


async def test_a_secret_that_is_added_while_a_job_runs_is_withheld(tools):
    await tools.shell(f"echo ready; {UNTIL_GO}; cat .env; sleep 600", background=True)
    await read_until(tools, "ready")
    tools.put(".env", "DB_PASSWORD=CANARY2\n")
    tools.put("go")
    said = await read_until(tools, "DB_PASSWORD") + await tools("shell_job", id=1, offset=0, stop=True)
    assert WITHHELD in said and "CANARY2" not in said


@pytest.mark.parametrize("failing", [["bubblewrap"], ["bubblewrap", "landlock", "seatbelt"]])
async def test_secrets_are_withheld_where_no_sandbox_can_hide_their_file(tools, monkeypatch, failing):
    monkeypatch.setattr(choice, "_faults", dict.fromkeys(failing, "not here"))
    tools.put(".env", "DB_PASSWORD=CANARY2\n")
    said = await tools.shell("cat .env")
    assert "CANARY2" not in said
    assert sys.platform != "linux" or (f"DB_PASSWORD={WITHHELD}" in said and "stands for" in said)


async def test_front_ends_hear_the_last_lines_while_it_runs(tools):
    heard = []
    tools.ctx.session.events.listen(lambda event: isinstance(event, CommandOutput) and heard.append(event))
    running = asyncio.create_task(tools.shell(f"seq 50; {UNTIL_GO}"))
    await until(lambda: heard and heard[-1].text.endswith("50"))
    tools.put("go")
    await running
    assert (heard[-1].tool_call_id, heard[-1].text.split()) == ("call", [str(n) for n in range(41, 51)])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([b"hunter", b"2", b"h", b"hun", b"ter2", b"2nd", b"\n"]), max_size=12))
def test_a_secret_is_withheld_however_the_output_arrives(pieces):
    output = Output()
    output.secrets = [b"hunter2", b"2ndhun"]
    for piece in pieces:
        output.write(piece)
    output.close(cut_short=False)
    assert output.whole() == output.masked(b"".join(pieces))


def test_half_a_secret_is_not_shown_and_past_the_limit_the_ends_are_kept():
    output = Output()
    output.secrets = [b"hunter2"]
    output.write(b"hunter2 " + b"x" * output_module.KEPT + b" end hunte")
    assert output.whole().startswith(WITHHELD.encode())
    assert output.whole().endswith(b"x end ")
    assert b"[... 23 bytes were not kept ...]" in output.whole()


@pytest.mark.parametrize(
    ("command", "output", "status", "expected"),
    [
        ("npm install | tail", "npm error code EAI_AGAIN", 0, True),
        ("npm install | tail", "npm error code ECONNREFUSED 127.0.0.1:4873", 0, True),
        ("pip install x", "ProxyError('127.0.0.1'): Connection refused", 1, True),
        ("curl 192.0.2.1", "curl: (7) Failed to connect to 192.0.2.1 port 80", 7, True),
        ("curl localhost:3000", "curl: (7) Failed to connect to localhost port 3000", 7, False),
        ("pytest", "ConnectionRefusedError: [Errno 111] Connection refused", 1, False),
        ("grep -rn ENOTFOUND .", "./a.js:1:ENOTFOUND", 0, False),
    ],
)
def test_the_network_is_blamed_only_when_it_was_wanted(command, output, status, expected):
    assert lacked_network(command, errors_in(command, output, status)) is expected


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("touch a; ls", "touch: cannot touch 'a': Read-only file system", True),
        ("cat a > b; ls", "bash: line 1: b: Read-only file system", True),
        ("pytest", "PytestCacheWarning: could not create cache path: Read-only file system", False),
        ("cat errors.c", "    case EROFS:", False),
    ],
)
def test_a_refused_write_is_noticed_behind_a_status_of_0(command, output, expected):
    assert write_was_refused(errors_in(command, output, 0), 0) is expected


@pytest.mark.parametrize("folder", [".venv", "venv"])
async def test_the_projects_virtualenv_is_active_unless_it_replaces_a_system_program(tools, folder):
    venv = tools.root / folder
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    tools.put(f"{folder}/bin/pytest", "#!/bin/sh\necho own").chmod(0o755)
    await tools.shell("mkdir a; cd a")
    assert await tools.shell("python -c 'import sys; print(sys.prefix)'; pytest") == f"{venv}\nown"
    shutil.copy(venv / "bin/pytest", venv / "bin/ls")
    assert await tools.shell("ls") == f"[{venv} is not activated, since it would replace ls]"


async def test_a_rebase_continues_after_a_conflict(tools):
    await tools.shell(
        "export GIT_{AUTHOR,COMMITTER}_NAME=t GIT_{AUTHOR,COMMITTER}_EMAIL=t@example.com; git init -qb main"
    )
    await tools.shell(
        "echo 1 > f; git add f; git commit -qm one; git branch side; echo 2 > f; git commit -qam two;"
        "git switch -q side; echo 3 > f; git commit -qam three; git rebase main"
    )
    assert "Successfully rebased" in await tools.shell("echo 4 > f; git add f; git rebase --continue")
    assert await tools.shell("git log --format=%s") == "three\ntwo\none"
    assert "empty commit message" in await tools.shell("echo 5 > f; git commit -a")
