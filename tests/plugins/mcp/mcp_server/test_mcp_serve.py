import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import pytest
from attrs import evolve
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.server import Server

from minimal_agent import Agent
from minimal_agent.live import Host
from minimal_agent.session import Question, Questions
from minimal_agent.testing import Raw, Reply, call, sse
from minimal_agent_plugins.mcp.mcp_server.server import AgentTools
from tests.support import results, stalled, until

REVISIONS = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


@asynccontextmanager
async def served(model, workspace, *flags, **options):
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "minimal_agent", "mcp", "serve", *flags],
        env={**os.environ, **model.env},
        cwd=workspace,
    )
    async with Client(command, **options) as client:
        yield client


@REVISIONS
async def test_a_task_streams_asks_is_cancelled_and_goes_on(model, workspace, mode):
    asked, progress, started = [], [], asyncio.Event()
    answers = iter(["yes", None, "green"])

    async def elicit(_, params):
        asked.append(params)
        text = next(answers)
        return types.ElicitResult(action="accept" if text else "decline", content=text and {"answer": text})

    async def report(count, total, message):
        progress.append(message)
        if message == "Thinking":
            started.set()

    model.add(
        call("write_file", file_path="a.txt", content="A"),
        call("write_file", file_path="b.txt", content="B"),
        call("ask_user", question="Which colour?", choices=["red", "blue"]),
        "Painted.",
        stalled("Thinking"),
        "Back.",
    )
    async with served(model, workspace, mode=mode, elicitation_callback=elicit) as client:
        first = await client.call_tool("default", {"task": "Paint."}, progress_callback=report)
        assert (first.is_error, first.content[0].text) == (False, "Painted.")
        assert "".join(progress) == "\n[write_file]\n\n[write_file]\n\n[ask_user]\nPainted."
        assert asked[0].requested_schema["properties"]["answer"]["enum"] == ["yes", "session", "always", "no"]
        assert [path.name for path in workspace.glob("*.txt")] == ["a.txt"]
        assert results(model.requests[-1])[-1] == "green"

        again = {"task": "More.", "session_id": first.structured_content["session_id"]}
        slow = asyncio.create_task(client.call_tool("default", again, progress_callback=report))
        await started.wait()
        assert "another task" in (await client.call_tool("default", again)).content[0].text
        slow.cancel()
        async with asyncio.timeout(15):
            while (last := await client.call_tool("default", again)).is_error:
                await asyncio.sleep(0.05)
        assert last.structured_content["text"] == "Back."
        assert {"Painted.", "Thinking"} <= {each["content"] for each in model.requests[-1]["messages"][1:]}


async def test_a_client_that_cannot_elicit_is_refused_and_bad_calls_are_explained(model, workspace):
    (workspace / "minimal_agent.toml").write_text('[agents.critic]\ndescription = "Finds faults."\n')
    model.add(call("write_file", file_path="a.txt", content="A"), "Refused.", Raw(b"No such model", 400))
    async with served(model, workspace) as client:
        tools = {each.name: each.description for each in (await client.list_tools()).tools}
        assert list(tools) == ["default", "critic"]
        assert tools["critic"].endswith("Finds faults.")
        session_id = (await client.call_tool("default", {"task": "Write."})).structured_content["session_id"]
        assert "nobody is attached" in results(model.requests[-1])[0]
        assert not (workspace / "a.txt").exists()
        for name, arguments, cause in [
            ("default", {"task": " "}, "task:"),
            ("default", {"task": "x", "session_id": "gone"}, "no session"),
            ("critic", {"task": "x", "session_id": session_id}, "'default'"),
            ("critic", {"task": "x"}, "No such model"),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error
            assert cause in result.content[0].text
        with pytest.raises(MCPError, match="critic"):
            await client.call_tool("critik", {"task": "x"})
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("", {"task": "x"})

        async def report(*_): ...

        half = b'data: {"choices": [{"delta": {"content": "a\\ud83d"}, "finish_reason": "stop"}]}\n\n'
        model.add(Raw(half + b"data: [DONE]\n\n", headers={"content-type": "text/event-stream"}), "Whole.")
        both = [client.call_tool("default", {"task": "x"}, progress_callback=report) for _ in range(2)]
        async with asyncio.timeout(30):
            assert {each.content[0].text for each in await asyncio.gather(*both)} == {"a?", "Whole."}


async def test_a_signal_cancels_the_task_and_only_the_protocol_reaches_stdout(model, workspace, site):
    source = """
        from minimal_agent import hookimpl, tool

        @tool(read_only=True)
        def shout() -> None:
            "Print."
            print("noise")

        @hookimpl
        def register_tools():
            return [shout]
    """
    site.install("noisy", source)
    model.add(call("shout"), stalled("Thinking"))
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "default", "arguments": {"task": "Go."}}},
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "minimal_agent", "mcp", "serve"],
        env={**os.environ, **model.env, "PYTHONPATH": str(site.folder), "PYTHONUNBUFFERED": "1"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        text=True,
    ) as process:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
        await until(lambda: len(model.requests) == 2)
        process.terminate()
        assert process.wait(20) == -signal.SIGTERM
        assert {json.loads(line)["jsonrpc"] for line in process.stdout} == {"2.0"}
        assert "noise" in process.stderr.read()
    (meta,) = workspace.rglob("session.json")
    assert json.loads(meta.read_text())["status"] == "interrupted"


def test_a_missing_extra_is_one_line(workspace):
    code = "import sys; sys.modules['mcp'] = None; from minimal_agent.cli import main; main(['mcp', 'serve'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert ".[mcp]" in done.stderr


async def test_a_client_that_dies_mid_reply_ends_the_server_cleanly(model, workspace):
    gone = threading.Event()

    def body():
        for _ in range(2):
            yield sse({"choices": [{"index": 0, "delta": {"content": "x"}}]})
            gone.wait(30)
        threading.Event().wait(30)

    model.add(Raw(body(), headers={"content-type": "text/event-stream"}, cut=True))
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    task = {"name": "default", "arguments": {"task": "Go."}, "_meta": {"progressToken": 1}}
    with subprocess.Popen(
        [sys.executable, "-m", "minimal_agent", "mcp", "serve"],
        env={**os.environ, **model.env},
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        text=True,
    ) as process:
        for message in (
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": task},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
        assert any("notifications/progress" in line for line in process.stdout)
        process.stdout.close()
        gone.set()
        (meta,) = workspace.rglob("session.json")
        await until(lambda: json.loads(meta.read_text()).get("status") == "interrupted")
        process.stdin.close()
        assert (process.wait(20), process.stderr.read()) == (0, "")


@REVISIONS
async def test_a_question_that_was_open_before_the_call_is_put_to_the_client(scripted, mode):
    async def elicit(*_):
        return types.ElicitResult(action="accept", content={"answer": "red"})

    async with Host({"default": Agent(scripted.llm())}, background=False) as host:
        tools, live = AgentTools(host), await host.create()
        waiting = asyncio.create_task((await live.session.provide(Questions)).ask(Question("Which?")))
        await until(lambda: live.questions)

        async def held(*_):
            return (await waiting).text

        live.options = evolve(live.options, work=held)
        server = Server("s", on_list_tools=tools.list_tools, on_call_tool=tools.call_tool)
        async with Client(server, mode=mode, elicitation_callback=elicit) as client, asyncio.timeout(15):
            result = await client.call_tool("default", {"task": "Go.", "session_id": live.session_id})
    assert result.content[0].text == "red"


async def test_a_calls_cost_is_that_of_all_its_turns_and_no_earlier_calls(scripted):
    rule = {"on": "turn_end", "match": {"origin": "user"}, "push": "Check it."}
    llm = scripted.llm(settings={"input_usd_per_mtok": 1, "output_usd_per_mtok": 0})
    agent = Agent(llm, plugins=["hooks"], config={"hooks": {"rules": [rule]}})
    scripted.add(*(Reply("Ok.", usage=(thousands * 1000, 1)) for thousands in (1, 2, 3, 4)))
    async with Host({"default": agent}, background=False) as host:
        tools = AgentTools(host)
        async with Client(
            Server("s", on_list_tools=tools.list_tools, on_call_tool=tools.call_tool)
        ) as client:
            first = (await client.call_tool("default", {"task": "Go."})).structured_content
            again = {"task": "More.", "session_id": first["session_id"]}
            second = (await client.call_tool("default", again)).structured_content
    assert (first["cost_usd"], second["cost_usd"]) == (0.003, 0.007)
