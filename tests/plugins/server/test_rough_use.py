import asyncio
import os
import signal
import subprocess
import sys

import httpx2
import pytest

from minimal_agent import LLM, Agent, App, Context, tool
from minimal_agent.live import Host
from minimal_agent.session import SessionNotFoundError
from minimal_agent.testing import call
from tests.plugins.server.serving import chat, events, new_session, serving
from tests.support import stalled, until


@pytest.mark.parametrize("turns", [0, 1, 3])
async def test_a_session_that_is_being_deleted_cannot_be_opened(scripted, turns):
    async with Host({"default": Agent(scripted.llm())}) as host:
        live = await host.create()
        posting = asyncio.create_task(live.post("note", wake=False))
        deleting = asyncio.create_task(host.delete(live.session_id))
        async with asyncio.timeout(10):
            while host.sessions:
                await asyncio.sleep(0)
        for _ in range(turns):
            await asyncio.sleep(0)
        with pytest.raises(SessionNotFoundError):
            await host.open(live.session_id)
        await asyncio.gather(posting, deleting)
        assert not host.sessions and not live.session.session_dir.exists()


async def test_a_retried_chat_follows_its_own_turn_only(scripted):
    scripted.add("One.", call("pay"), "Two.")
    pay = tool(name="pay", needs_permission=True)(lambda: "paid")
    async with serving(App(agents=Agent(scripted.llm(), [pay]))) as client:
        session = await new_session(client)
        await chat(client, session, "first", id="a")
        body = {"message": "second", "id": "b"}
        async with client.stream("POST", f"{session}/chat", json=body) as response:
            question = await anext(data async for _, name, data in events(response) if name == "question")
        assert await chat(client, session, "first", id="a") == [
            ("done", {"usage": None, "status": "duplicate"})
        ]
        async with client.stream("POST", f"{session}/chat", json=body) as response:
            await client.post(f"{session}/questions/{question['id']}", json={"text": "yes"})
            seen = [(name, data) async for _, name, data in events(response)]
        assert seen[0][0] == "snapshot" and seen[-2][1]["content"] == "Two."
        assert seen[-1][1]["status"] == "completed"


async def test_a_stream_starts_with_what_another_handle_added(scripted):
    scripted.add("From elsewhere.")
    async with serving(App(agents=Agent(scripted.llm()))) as client:
        session = await new_session(client)
        other = Agent(scripted.llm())
        await other.ask("hello", session=await other.load_session(session.rpartition("/")[2]))
        async with client.stream("GET", f"{session}/stream") as response:
            _, _, snapshot = await anext(events(response))
        assert [each["content"] for each in snapshot["messages"]] == ["hello", "From elsewhere."]


async def test_input_is_read_as_people_write_it(scripted):
    async with serving(App(agents=Agent(scripted.llm()), allowed_hosts="agents.example")) as client:
        assert (await client.get("/api/health", headers={"host": "agents.example"})).status_code == 200
        session = await new_session(client)
        for data, status in ("aGVs\r\nbG8=\n", 202), ("", 400):
            body = {"message": "", "wake": False, "attachments": [{"data": data, "mime_type": "Image/PNG"}]}
            assert (await client.post(f"{session}/queue", json=body)).status_code == status


async def test_a_model_that_cannot_start_is_named_at_once(capsys):
    async with serving(App(agents=Agent(LLM("gpt-4o-mini")))) as client:
        assert "'default' is not ready" in capsys.readouterr().err
        assert (await client.get("/api/health")).status_code == 200


async def test_a_chat_is_told_of_a_shutdown_and_its_turn_goes_on_afterwards(model):
    model.add(stalled("Half"), "Whole.")
    command = [sys.executable, "-m", "minimal_agent", "serve", "--port", "0"]
    env = {**os.environ, **model.env, "MINIMAL_AGENT_TOKEN": "t"}
    session = None
    for first in True, False:
        server = await asyncio.create_subprocess_exec(*command, env=env, stderr=subprocess.PIPE)
        try:
            url = (await server.stderr.readline()).decode().split()[-1].partition("?")[0]
            headers = {"authorization": "Bearer t"}
            async with httpx2.AsyncClient(
                base_url=url, headers=headers, trust_env=False, timeout=30
            ) as client:
                session = session or await new_session(client)
                async with client.stream(
                    "POST", f"{session}/chat", json={"message": "go", "id": "a"}
                ) as reply:
                    async for _, name, data in events(reply):
                        if first and name == "delta":
                            server.send_signal(signal.SIGINT)
                        last = name, data.get("status")
                # After the restart, the turn may be over before its message is sent again.
                assert last[0] == "done" and last[1] in (
                    ["interrupted"] if first else ["completed", "duplicate"]
                )
                if not first:
                    assert (await client.get(f"{session}/messages")).json()["messages"][-1][
                        "content"
                    ] == "Whole."
                    server.terminate()
            assert b"Traceback" not in (await server.communicate())[1]
        finally:
            if server.returncode is None:
                server.kill()


async def test_a_client_that_stops_reading_is_dropped_and_stalls_no_run(scripted, monkeypatch, capfd):
    monkeypatch.setattr("minimal_agent_plugins.server.api._SEND_SECONDS", 0.2)
    scripted.add(("x" * 20_000 + " ") * 300)
    app = App(agents=Agent(scripted.llm()))
    async with serving(app) as client:
        session = await new_session(client)
        async with client.stream("GET", f"{session}/stream") as response:
            await client.post(f"{session}/queue", json={"message": "go"})
            await app.state.host.idle()
            await asyncio.sleep(1)
            with pytest.raises(httpx2.RemoteProtocolError):
                await response.aread()
    assert "Traceback" not in capfd.readouterr().err


async def test_a_turn_that_cannot_be_resumed_is_reported_at_the_start(scripted, caplog):
    scripted.add(call("pay"))
    pay = tool(name="pay", needs_permission=True)(lambda: "paid")
    careful = type("Careful", (Context,), {})
    async with App(agents=Agent(scripted.llm(), [pay], context_cls=careful)).state.host as host:
        live = await host.create()
        await live.post("Pay.")
        await until(lambda: live.questions)
    async with serving(App(agents=Agent(scripted.llm(), [pay]))):
        assert f"Session {live.session_id} is not resumed" in caplog.text and "Careful" in caplog.text
