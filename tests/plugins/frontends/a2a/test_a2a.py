import asyncio
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.compat.v0_3.types import AgentCard as OldCard
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import TaskState as State
from a2a.utils import errors
from fastapi import Request
from google.protobuf.json_format import MessageToDict

from minimal_agent import Agent, App, SessionManager, tool
from minimal_agent.testing import Raw, call
from minimal_agent_plugins._shared.fencing import fence
from tests.plugins.server.serving import serving
from tests.support import add, results, until


class Work:
    def __init__(self):
        self.paid, self.started, self.stopped = [], False, False

        @tool(needs_permission=True)
        async def pay(amount: int) -> str:
            """Pay."""
            self.paid.append(amount)
            return "paid"

        @tool(read_only=True)
        async def wait() -> str:
            """Wait."""
            self.started = True
            try:
                await asyncio.Event().wait()
            finally:
                self.stopped = True

        self.tools = [add, pay, wait]


@pytest.fixture
def work():
    return Work()


@pytest.fixture
def app(scripted, work, tmp_path):
    def make(model=scripted):
        agents = {name: Agent(model.llm(), work.tools, plugins=["ask_user"]) for name in ("far", "other")}
        for agent in agents.values():
            agent.session_manager = SessionManager(base_dir=tmp_path / "far")
        return App(agents=agents, token="secret")

    return make


@asynccontextmanager
async def connected(app, agent="far", **config):
    async with serving(app) as raw, httpx.AsyncClient(headers={"authorization": "Bearer secret"}) as http:
        yield await create_client(f"{raw.base_url}/a2a/{agent}", ClientConfig(httpx_client=http, **config))


def request(text, **fields):
    fields = {"message_id": str(uuid4()), "parts": [types.Part(text=text)], **fields}
    return types.SendMessageRequest(message=types.Message(role=types.Role.ROLE_USER, **fields))


async def send(client, text, **fields):
    return [each async for each in client.send_message(request(text, **fields))]


async def task_for(client, text, **fields):
    return (await send(client, text, **fields))[0].task


def get(client, task):
    return client.get_task(types.GetTaskRequest(id=task.id))


def answer(task):
    return task.artifacts[0].parts[0].text


async def test_each_agent_has_a_card_behind_the_token(app):
    async with serving(app()) as raw:
        for path, name in (("", "far"), ("/a2a/other", "other")):
            card = (await raw.get(f"{path}/.well-known/agent-card.json")).json()
            assert card["supportedInterfaces"][0]["url"] == f"{raw.base_url}/a2a/{name}"
            old = OldCard.model_validate(card)
            assert (old.url, old.protocol_version) == (f"{raw.base_url}/a2a/{name}", "0.3")
            assert old.security == [{"token": []}] and old.security_schemes["token"].root.scheme == "Bearer"
        assert (await raw.post("/a2a/nobody", json={})).status_code == 404
        raw.headers.clear()
        assert (await raw.get("/.well-known/agent-card.json")).status_code == 401
        assert (await raw.post("/a2a/far", json={})).status_code == 401


async def test_a_task_streams_and_its_context_goes_on_after_a_restart(app, scripted):
    scripted.add(call("add", a=1, b=2), "It is three.", "Still three.")
    async with connected(app()) as client:
        seen = await send(client, "1+2?")
    first = seen[0].task
    chunks = [each.artifact_update for each in seen if each.HasField("artifact_update")]
    assert "".join(each.artifact.parts[0].text for each in chunks) == "It is three."
    assert len(chunks) > 2 and not chunks[0].append and chunks[-1].last_chunk
    assert seen[-1].status_update.status.state == State.TASK_STATE_COMPLETED
    async with connected(app(), streaming=False) as client:
        for _ in range(2):  # a repeat runs nothing
            second = await task_for(client, "Sure?", context_id=first.context_id, message_id="same")
            assert answer(second) == "Still three."
        assert answer(await get(client, first)) == "It is three."
        listed = await client.list_tasks(types.ListTasksRequest(context_id=first.context_id, page_size=1))
        assert [each.id for each in listed.tasks] == [second.id] and listed.next_page_token == first.id
    assert any("1+2?" in each.text for each in scripted.requests[-1].messages)
    async with connected(app(), "other") as client:
        with pytest.raises(errors.TaskNotFoundError):
            await get(client, first)


async def test_an_approval_survives_a_restart_and_a_repeated_yes_approves_nothing_more(app, scripted, work):
    scripted.add(call("pay", amount=1), call("pay", amount=2), "Done.")
    async with connected(app(), streaming=False) as client:
        task = await task_for(client, "Pay.")
        assert task.status.state == State.TASK_STATE_INPUT_REQUIRED and not work.paid
        with pytest.raises(errors.InvalidParamsError, match="Answer with one of"):
            await send(client, "perhaps", task_id=task.id)
        with pytest.raises(errors.InvalidParamsError, match="waits for input"):
            await send(client, "yes", context_id=task.context_id)
    async with connected(app()) as client:
        *_, last = [each async for each in client.subscribe(types.SubscribeToTaskRequest(id=task.id))]
        assert (
            last.task if last.HasField("task") else last.status_update
        ).status.state == State.TASK_STATE_INPUT_REQUIRED
        for _ in range(2):
            await send(client, "yes", task_id=task.id, message_id="same")
            assert (await get(client, task)).status.state == State.TASK_STATE_INPUT_REQUIRED
        await send(client, "no", task_id=task.id)
        assert answer(await get(client, task)) == "Done."
    assert work.paid == [1]


async def test_cancel_stops_one_task_and_a_subscriber_sees_it(app, scripted, work):
    scripted.add(call("wait"))
    async with connected(app()) as client:
        stream = client.send_message(request("Wait."))
        task = (await anext(stream)).task
        await until(lambda: work.started)
        behind = client.send_message(request("Next.", context_id=task.context_id))
        queued = (await anext(behind)).task
        watching = client.subscribe(types.SubscribeToTaskRequest(id=task.id))
        assert (await anext(watching)).task.status.state == State.TASK_STATE_WORKING
        for each in (queued, task):
            assert not work.stopped
            ended = await client.cancel_task(types.CancelTaskRequest(id=each.id))
            assert ended.status.state == State.TASK_STATE_CANCELED
        for events in (stream, behind, watching):
            assert [each async for each in events][-1].status_update.status.state == State.TASK_STATE_CANCELED
        assert work.stopped
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=task.id))


async def test_a_failure_keeps_its_reason_and_bad_input_is_named(app, model):
    model.add(Raw(b'{"error": {"message": "No such model."}}', status=400))
    async with connected(app(model), streaming=False) as client:
        task = await task_for(client, "Hi.")
    async with connected(app(model)) as client:
        status = (await get(client, task)).status
        assert status.state == State.TASK_STATE_FAILED and "No such model." in status.message.parts[0].text
        for fields, said in (
            ({"context_id": "../x"}, "no context"),
            ({"task_id": "x"}, "no task"),
            ({"task_id": task.id}, "not waiting"),
            ({"parts": [types.Part(text=" ")]}, "empty"),
            ({"parts": [types.Part(raw=b"x", media_type="video/mp4")]}, "these types"),
        ):
            with pytest.raises(errors.A2AError, match=said):
                await send(client, "Hi.", **fields)


async def test_a_client_of_version_0_3_is_answered(app, scripted):
    scripted.add("Hello.")
    message = {"messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "Hi."}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    async with serving(app()) as raw:
        task = (await raw.post("/a2a/far", json=body)).json()["result"]
    assert task["status"]["state"] == "completed" and task["artifacts"][0]["parts"][0]["text"] == "Hello."


def lead(model, url, token="secret", **settings):
    remote = {"agents": {"far": {"url": str(url), "token": token}}}
    config = {"a2a": remote, "permissions": {"allow": ["delegate"]}, **settings}
    return Agent.from_config(llm=model.llm(), plugins=["team", "a2a"], config=config)


async def test_our_agent_delegates_to_ours_with_questions_and_a_kept_conversation(app, scripted, model, work):
    scripted.add(call("pay", amount=5), "It is paid.", "Five.")
    model.add(
        *(call("delegate", agent="far", task=text, session="s") for text in ("Pay.", "How much?")), "OK."
    )
    served = app()
    async with serving(served) as raw:
        agent = lead(model, f"{raw.base_url}/a2a/far", team={"stall_seconds": 1.5})
        async with await agent.attach() as live:
            await live.post("Go.")
            await until(lambda: live.questions or not live.busy)
            [question] = live.questions
            assert "remote agent far" in question.text and "yes" in question.choices
            assert served.state.host.sessions[0].session.inbox.current[0].about["chain"]["hops"] == 1
            await asyncio.sleep(1.8)  # a slow person is no stall
            await live.answer(question.id, "yes")
            await live.idle()
        assert len(served.state.host.sessions) == 1
    first, second = results(model.requests[-1])
    assert fence("It is paid.", "the remote agent far") in first and "Five." in second and work.paid == [5]


async def test_cancelling_the_asker_cancels_the_remote_task(app, scripted, model, work):
    scripted.add(call("wait"))
    model.add(call("delegate", agent="far", task="Wait."))
    async with serving(app()) as raw, await lead(model, raw.base_url).attach() as live:
        await live.post("Go.")
        await until(lambda: work.started)
        await asyncio.sleep(0.1)  # for the task's id to reach the asker
        await live.cancel()
        assert work.stopped


async def delegated(model, url, **options):
    model.add(call("delegate", agent="far", task="Do it."), "OK.")
    await lead(model, url, **options).ask("Go.")
    return results(model.requests[-1])[0]


async def test_a_remote_that_is_down_or_refuses_or_asks_nobody_gives_a_clear_error(
    app, scripted, model, work
):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"At {url}, the remote agent far cannot be reached" in await delegated(model, url)
    scripted.add(call("pay", amount=5))
    served = app()
    async with serving(served) as raw:
        assert "Check its token" in await delegated(model, raw.base_url, token="wrong")
        assert "nobody is attached" in await delegated(model, raw.base_url)
        assert not work.paid and not served.state.host.sessions[0].questions


async def test_the_sdks_own_server_is_a_delegate_but_not_at_another_address(app, model):
    class Echo(AgentExecutor):
        async def execute(self, context, event_queue):
            task = types.Task(id=context.task_id, context_id=context.context_id)
            task.status.state = State.TASK_STATE_SUBMITTED
            await event_queue.enqueue_event(task)
            await asyncio.sleep(0.1)
            status = types.TaskStatus(state=State.TASK_STATE_COMPLETED, message=request("Echoed.").message)
            await event_queue.enqueue_event(
                types.TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=status)
            )

        async def cancel(self, context, event_queue):
            raise errors.UnsupportedOperationError

    served, card = app(), types.AgentCard(name="echo")
    interface = card.supported_interfaces.add(protocol_binding="JSONRPC", protocol_version="1.0")
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
    served.router.routes.extend(create_jsonrpc_routes(handler, "/echo"))

    @served.get("/echo/.well-known/agent-card.json")
    def describe(request: Request):
        return MessageToDict(card)

    async with serving(served) as raw:
        url = interface.url = f"{raw.base_url}/echo"
        assert "Echoed." in await delegated(model, url)
        interface.url = url.replace("127.0.0.1", "localhost")
        assert "points to another address" in await delegated(model, url)


async def test_an_untrusted_file_adds_no_remote(workspace, model, caplog):
    (workspace / "minimal_agent.toml").write_text('[a2a.agents.far]\nurl = "http://127.0.0.1"\n')
    model.add("Hi.")
    await Agent.from_config(llm=model.llm()).ask("Hi.")
    assert "delegate" not in [each["function"]["name"] for each in model.requests[0]["tools"]]
    assert "a2a.agents is not applied" in caplog.text


def test_the_server_starts_without_the_sdks_and_names_the_extra(model):
    program = """
import sys
from fastapi.testclient import TestClient
from minimal_agent import Agent, App
with TestClient(App(agents=Agent.from_config(), token="t"), headers={"authorization": "Bearer t"}) as client:
    assert client.post("/api/sessions").status_code == 201
    assert not {"a2a", "ag_ui", "google.protobuf"} & sys.modules.keys()
    sys.modules["a2a"] = sys.modules["ag_ui"] = None
    for path in ("/a2a/default", "/ag-ui/default"):
        print(client.post(path, json={}).text)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | model.env, capture_output=True, text=True
    )
    assert done.stdout.count("needs the 'a2a' extra") == 2, done.stderr


async def test_a_remote_that_stops_in_mid_task_is_an_error_and_goes_on_when_it_is_back(
    app, scripted, model, work
):
    scripted.add(call("wait"))
    served = app()
    async with serving(served) as raw:
        asking = asyncio.create_task(delegated(model, raw.base_url))
        await until(lambda: work.started)
        [item] = served.state.host.sessions[0].session.inbox.current
    assert "Part of the task may have been done" in await asking
    work.started = False
    async with connected(app()) as client:
        await until(lambda: work.started)
        ended = await client.cancel_task(types.CancelTaskRequest(id=item.id))
        assert ended.status.state == State.TASK_STATE_CANCELED
