"""An orderly end of any front end loses no more than `kill -9`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx2
import pytest

from minimal_agent import SessionManager
from minimal_agent.testing import ModelServer, Reply, call
from tests.support import results, stalled, until
from tests.terminal import Terminal

ITEMS = list(range(1, 21))
PIPELINE = f"""
steps:
  - fold: {ITEMS}
    initial: ""
    steps:
      - agent: "{{{{ item }}}}"
        tools: []
      - transform: "{{{{ total }}}}{{{{ result }}}}"
"""
WHOLE = "".join(f"<{item}>" for item in ITEMS)


@pytest.fixture
def asked():
    return []


@pytest.fixture
def model(workspace, asked):
    """It stalls the first time that it is asked about item 8."""
    (workspace / ".minimal_agent/pipelines").mkdir(parents=True)
    (workspace / ".minimal_agent/pipelines/count.yaml").write_text(PIPELINE)

    def answer(request):
        task = request["messages"][1]["content"].split()[0]
        if task == "Write.":
            return Reply("Written.") if results(request) else call("write_file", file_path="a", content="x")
        if not task.isdecimal():
            return Reply(results(request)[-1]) if results(request) else call("pipeline_count")
        asked.append(int(task))
        if asked == ITEMS[:8]:
            return stalled("<half") if request.get("stream") else stalled("")
        return f"<{task}>"

    with ModelServer(answer) as server:
        yield server


@contextmanager
def started(model, *args, before=()):
    command = [*before, sys.executable, "-m", "minimal_agent", *args]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | model.env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def send(process, **message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)


def resumed(cli, *flags):
    [meta] = SessionManager().list_sessions()
    done = cli("run", "--session", meta.session_id, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["text"]


@pytest.mark.parametrize(
    ("command", "stop", "status"),
    [
        ("pipeline run count", signal.SIGTERM, "interrupted"),
        ("pipeline run count", signal.SIGINT, "cancelled"),
        ("run Count. --mode auto", signal.SIGHUP, "interrupted"),
    ],
)
async def test_a_pipeline_goes_on_from_item_8(cli, model, asked, command, stop, status):
    with started(model, *command.split(), "--json") as process:
        process.stdin.close()
        await until(lambda: 8 in asked)
        process.send_signal(stop)
        assert process.wait(30) == 130
        ending = json.loads(process.stdout.read())
    assert (resumed(cli, "--mode", "auto"), asked) == (WHOLE, [*ITEMS[:8], *ITEMS[7:]])
    assert ending["status"] == status


async def test_nohup_keeps_a_run_going(model, asked):
    with started(model, "pipeline", "run", "count", before=["nohup"]) as process:
        await until(lambda: asked)
        process.send_signal(signal.SIGHUP)
        await until(lambda: 8 in asked or process.poll() is not None)
        assert process.poll() is None


def stop(process, how):
    if how == "closed":
        process.stdin.close()
    else:
        process.terminate()
    process.wait(30)
    assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize("how", ["terminated", "closed"])
async def test_an_editors_turn_goes_on(cli, model, asked, workspace, how):
    with started(model, "acp", "--mode", "auto") as process:
        send(process, id=1, method="initialize", params={"protocolVersion": 1})
        send(process, id=2, method="session/new", params={"cwd": str(workspace), "mcpServers": []})
        made = next(reply for reply in map(json.loads, process.stdout) if reply.get("id") == 2)["result"]
        prompt = {"sessionId": made["sessionId"], "prompt": [{"type": "text", "text": "Count."}]}
        send(process, id=3, method="session/prompt", params=prompt)
        await until(lambda: 8 in asked)
        stop(process, how)
    assert (resumed(cli, "--mode", "auto"), asked) == (WHOLE, [*ITEMS[:8], *ITEMS[7:]])


@pytest.mark.parametrize("how", ["terminated", "closed"])
async def test_an_mcp_clients_question_stays_open(cli, model, workspace, how):
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"elicitation": {}},
        "clientInfo": {"name": "test", "version": "1"},
    }
    with started(model, "mcp", "serve") as process:
        send(process, id=1, method="initialize", params=hello)
        send(process, method="notifications/initialized")
        send(process, id=2, method="tools/call", params={"name": "default", "arguments": {"task": "Write."}})
        assert any("elicitation/create" in line for line in process.stdout)
        stop(process, how)
    assert resumed(cli, "--mode", "auto") == "Written." and (workspace / "a").exists()


@pytest.mark.parametrize("command", ["run", "chat"])
def test_a_terminal_that_hangs_up_does_not_decline(cli, model, workspace, command):
    with Terminal(model.env, *(["run", "Write."] if command == "run" else ["chat"])) as terminal:
        if command == "chat":
            terminal.see("scripted")
            terminal.type("Write.\r")
        terminal.see("Allow write_file?")
        dead, terminal.fd = terminal.fd, os.open(os.devnull, os.O_RDONLY)
        os.close(dead)
        terminal.process.wait(30)
    assert resumed(cli, "--mode", "auto") == "Written." and (workspace / "a").exists()


@pytest.mark.parametrize("protocol", ["ag-ui", "a2a"])
async def test_a_served_turn_goes_on(cli, model, asked, protocol):
    if protocol == "ag-ui":
        message = {"id": "m", "role": "user", "content": "Count."}
        body = {"threadId": "t", "runId": "r", "messages": [message], "tools": [], "context": []}
    else:
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Count."}]}
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message}}
    with started(model, "serve", "--port", "0", "--mode", "auto") as process:
        link = next(line for line in process.stderr if line.startswith("Open ")).split()[1]
        url, _, token = link.partition("?token=")
        headers = {"authorization": f"Bearer {token}", "a2a-version": "1.0"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=30) as client,
            client.stream("POST", f"{url}{protocol}/default", json=body) as response,
        ):
            assert response.status_code == 200
            await until(lambda: 8 in asked)
            process.terminate()
            with suppress(httpx2.RemoteProtocolError):
                await response.aread()
        process.wait(30)
    assert (resumed(cli, "--mode", "auto"), asked) == (WHOLE, [*ITEMS[:8], *ITEMS[7:]])
