import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest
from filelock import FileLock

from minimal_agent import Agent, App, tool
from minimal_agent.testing import Call, Raw, Reply, call, sse
from tests.plugins.server.serving import serving
from tests.support import add, stalled, until

VERSION = "1.0.5"


@pytest.fixture(scope="session")
def modules(pip_env):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    folder = Path(pip_env["HOME"], ".cache", "minimal-agent-tests", f"ag-ui-{VERSION}")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            command = ["npm", "install", "--ignore-scripts", "--prefix", folder, f"@ag-ui/client@{VERSION}"]
            subprocess.run(command, env=pip_env, check=True, capture_output=True)
            (folder / "done").touch()
    return folder / "node_modules"


@pytest.fixture
async def run(modules):
    node = await asyncio.create_subprocess_exec(
        shutil.which("node"),
        Path(__file__).with_name("client.cjs"),
        env={"NODE_PATH": str(modules)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )

    async def run(server, **order):
        node.stdin.write(json.dumps({"url": f"{server.base_url}/ag-ui/default", **order}).encode() + b"\n")
        if "abort" not in order:
            return json.loads(await asyncio.wait_for(node.stdout.readline(), 20))
        return None

    yield run
    node.kill()
    await node.wait()


def app(model, *tools):
    return App(agents=Agent(model.llm(), [add, *tools], plugins=["ask_user"]), token="secret")


def talk(result):
    assert result["error"] is None
    return [(each["role"], each.get("content") or "") for each in result["messages"]]


def resume(result, payload):
    [interrupt] = result["events"][-1]["outcome"]["interrupts"]
    how = {"status": "cancelled"} if payload is None else {"status": "resolved", "payload": payload}
    return [{"interruptId": interrupt["id"], **how}]


async def test_text_reasoning_and_tools_stream_and_a_thread_outlives_the_server(run, scripted):
    scripted.add(Reply("", [Call("add", {"a": 1, "b": 2})], reasoning="Hm."), "It is three.", "Yes.")
    async with serving(app(scripted)) as server:
        result = await run(server, say="1+2?", context=[{"description": "Page", "value": "Sums"}])
    assert talk(result) == [
        ("user", "1+2?"),
        ("reasoning", "Hm."),
        ("assistant", ""),
        ("tool", "3"),
        ("assistant", "It is three."),
    ]
    assert result["messages"][2]["toolCalls"][0]["function"] == {
        "name": "add",
        "arguments": '{"a": 1, "b": 2}',
    }
    assert [each["type"] for each in result["events"]].count("TEXT_MESSAGE_CONTENT") > 1
    async with serving(app(scripted)) as server:
        assert talk(await run(server, say="Sure?"))[-1] == ("assistant", "Yes.")
        assert len((await server.get("/api/sessions")).json()["sessions"]) == 1
    sent = "\n".join(each.text for each in scripted.requests[-1].messages)
    assert sent.count("1+2?") == sent.count("Page: Sums") == 1


async def test_approvals_and_questions_are_interrupts_that_survive_a_restart(run, scripted):
    paid = []

    @tool(needs_permission=True)
    async def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    scripted.add(
        call("pay", amount=1),
        call("pay", amount=2),
        call("pay", amount=3),
        call("ask_user", question="Colour?"),
        "Done.",
    )
    async with serving(app(scripted, pay)) as server:
        result = await run(server, say="Pay.")
    [interrupt] = result["events"][-1]["outcome"]["interrupts"]
    assert interrupt["toolCallId"] == result["messages"][-1]["toolCalls"][0]["id"] and not paid
    async with serving(app(scripted, pay)) as server:
        for payload in ({"approved": True}, False, None, "blue"):
            result = await run(server, resume=resume(result, payload))
    outputs = [text for role, text in talk(result) if role == "tool"]
    assert paid == [1] and len(outputs) == 4 and "blue" in outputs[3] and talk(result)[-1][1] == "Done."


async def test_aborting_cancels_the_turn(run, model):
    model.add(stalled("Once upon"), "Next.")
    served = app(model)
    async with serving(served) as server:
        running = asyncio.create_task(run(server, say="A story."))
        await until(lambda: any(each.snapshot().partial_text for each in served.state.host.sessions))
        await run(server, abort=True)
        await running
        [live] = served.state.host.sessions
        assert (await asyncio.wait_for(live.idle(), 5)).status == "cancelled"
        assert talk(await run(server, say="Go on."))[-1] == ("assistant", "Next.")


async def test_a_broken_reply_is_taken_back(run, model):
    half = sse({"choices": [{"index": 0, "delta": {"content": "Hal"}}]})
    model.add(Raw(iter([half]), headers={"content-type": "text/event-stream"}, cut=True), "Whole.")
    async with serving(app(model)) as server:
        result = await run(server, say="Hi.")
    assert "Hal" in [each.get("delta") for each in result["events"]]
    assert talk(result) == [("user", "Hi."), ("assistant", "Whole.")]


async def test_a_failure_is_a_run_error(run, model):
    model.add(Raw(b'{"error": {"message": "No such model."}}', status=400))
    async with serving(app(model)) as server:
        last = (await run(server, say="Hi."))["events"][-1]
    assert last["type"] == "RUN_ERROR" and "No such model." in last["message"]


async def test_bad_input_makes_no_session_and_a_repeat_runs_nothing(scripted):
    def body(content):
        earlier = [{"id": "0", "role": "assistant", "content": "I am Bo."}]
        return {
            "threadId": "t",
            "runId": "r",
            "messages": [*earlier, {"id": "1", "role": "user", "content": content}],
        }

    scripted.add("Hello.")
    picture = {"type": "image", "source": {"type": "data", "value": "!", "mimeType": "image/png"}}
    async with serving(app(scripted)) as server:
        for sent, status, said in (
            ({}, 422, "threadId"),
            (body(" "), 400, "empty"),
            (body([picture]), 400, "base64"),
            (body([picture | {"source": picture["source"] | {"value": ""}}]), 400, "attachment is empty"),
        ):
            response = await server.post("/ag-ui/default", json=sent)
            assert response.status_code == status and said in response.text
        assert not (await server.get("/api/sessions")).json()["sessions"]
        for _ in range(2):
            assert '"success"' in (await server.post("/ag-ui/default", json=body("Hi."))).text
        server.headers.clear()
        assert (await server.post("/ag-ui/default", json=body("Hi."))).status_code == 401
    assert any("I am Bo." in each.text for each in scripted.requests[0].messages)


async def test_a_shutdown_is_no_cancel(model):
    model.add(stalled("Once upon"), "The end.")
    body = {"threadId": "t", "runId": "r", "messages": [{"id": "1", "role": "user", "content": "A story."}]}
    served = app(model)
    async with httpx2.AsyncClient(trust_env=False) as client, serving(served) as server:
        request = server.build_request("POST", "/ag-ui/default", json=body)
        await client.send(request, stream=True)
        await until(lambda: any(each.snapshot().partial_text for each in served.state.host.sessions))
    served = app(model)
    async with serving(served):
        [live] = served.state.host.sessions
        assert (await live.idle()).text == "The end."
