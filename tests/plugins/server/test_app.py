import asyncio
import socket
from contextlib import asynccontextmanager

import httpx2
import pytest
from fastapi import FastAPI, Header, HTTPException

from minimal_agent import Agent, App, ConfigError, SessionManager, tool
from minimal_agent.llm import BadRequestError
from minimal_agent.testing import Call, Reply, call
from tests.plugins.server.serving import chat, events, new_session, serving
from tests.support import add


async def test_a_chat_streams_and_its_records_can_be_read_and_deleted(scripted):
    scripted.add(Reply("", [Call("add", {"a": 1, "b": 2})], reasoning="Hm."), "It is \ud83d three.")
    async with serving(App(agents=Agent(scripted.llm(), [add]))) as client:
        session = await new_session(client)
        seen = await chat(client, session, "1+2?", effort="low")
        names = [
            "reasoning",
            "tool_call_delta",
            "assistant",
            "tool_result",
            *["delta"] * 4,
            "assistant",
            "done",
        ]
        assert [name for name, _ in seen] == names
        assert seen[-1][1]["usage"]["total_tokens"] == 30 and scripted.requests[0].extra == {
            "reasoning_effort": "low"
        }
        assert (await client.get(f"{session}/messages")).json()["messages"][-1][
            "content"
        ] == "It is \ud83d three."
        [run] = (await client.get(f"{session}/runs")).json()["runs"]
        first = (await client.get(f"{session}/runs/{run['run_id']}")).json()["calls"][0]
        assert (
            run["status"] == "completed"
            and (await client.get(f"{session}/calls/{first['call_id']}")).json()["verified"]
        )
        assert (await client.get("/api/sessions")).json()["sessions"][0]["agent"] == "default"
        assert (await client.delete("/api/sessions/%2e%2e%2fx")).status_code == 404
        assert [(await client.delete(session)).status_code for _ in range(2)] == [204, 404]


async def test_each_agent_keeps_its_manager_and_the_users_routes_and_lifespan_work(scripted, tmp_path):
    seen = []

    @asynccontextmanager
    async def lifespan(app):
        seen.append("up")
        yield
        seen.append("down")

    own = Agent(scripted.llm(), session_manager=SessionManager(base_dir=tmp_path / "own"))
    app = App(
        agents={"a": own, "b": Agent(scripted.llm("other"))},
        sessions_dir=tmp_path / "shared",
        lifespan=lifespan,
    )
    app.get("/")(lambda: "mine")
    async with serving(app) as client:
        for name in "ab":
            await new_session(client, agent=name)
        assert (await client.post("/api/sessions", json={"agent": "c"})).status_code == 400
        assert (await client.get("/")).json() == "mine" and "/api/sessions" in (
            await client.get("/openapi.json")
        ).json()["paths"]
    assert isinstance(app, FastAPI) and seen == ["up", "down"]
    assert [len(list((tmp_path / name).glob("2*"))) for name in ("own", "shared")] == [1, 1]


async def test_every_route_refuses_a_stranger(scripted):
    app = App(agents=Agent(scripted.llm()))
    app.post("/mine")(lambda: "mine")
    async with serving(app) as client:
        routes = [
            (m, path)
            for path, methods in (await client.get("/openapi.json")).json()["paths"].items()
            for m in methods
        ]
        assert len(routes) > 25
        for method, path in [*routes, ("get", "/docs"), ("get", "/")]:
            attempts = [
                ({"authorization": "Bearer wrong"}, 401),
                ({"host": "evil.example"}, 400),
                ({"origin": "http://evil.example"}, 403),
            ]
            for headers, status in attempts + [({"content-type": "text/plain"}, 415)] * (method == "post"):
                if not path.startswith("/webhooks/"):
                    assert (await client.request(method, path, headers=headers)).status_code == status, path

        async def endless():
            for _ in range(25):
                yield b" " * (1 << 20)

        assert (
            await client.post(
                "/api/sessions", content=endless(), headers={"content-type": "application/json"}
            )
        ).status_code == 413
        async with httpx2.AsyncClient(base_url=client.base_url, trust_env=False) as browser:
            assert (await browser.get("/api/health")).status_code == 401
            assert (
                "httponly"
                in (await browser.get("/", params={"token": app.token})).headers["set-cookie"].lower()
            )
            for method, path in [
                *routes,
                ("get", "/ui/sessions/a/changes"),
                ("get", "/ui/sessions/a/status"),
            ]:
                if not path.startswith("/webhooks/"):
                    assert (await browser.request(method, path)).status_code == 401, path
            for path in ("/", "/ui/main.js", "/docs", "/openapi.json"):
                assert (await browser.get(path)).status_code == 200, path
    assert App(agents=Agent(scripted.llm())).token == app.token


async def test_the_users_own_auth_covers_the_docs_too(scripted):
    def auth(who: str = Header("")):
        if who != "me":
            raise HTTPException(401)

    async with serving(App(agents=Agent(scripted.llm()), auth=auth)) as client:
        for path in ("/api/health", "/docs", "/openapi.json"):
            assert [(await client.get(path, headers={"who": who})).status_code for who in ("you", "me")] == [
                401,
                200,
            ]


async def test_a_run_outlives_its_client_and_its_question_a_restart(scripted):
    paid = []
    pay = tool(name="pay", needs_permission=True)(lambda: paid.append(1))
    scripted.add(call("pay"), "Paid twice over.")
    async with serving(App(agents=Agent(scripted.llm(), [pay]))) as client:
        session = await new_session(client)
        async with client.stream("POST", f"{session}/chat", json={"message": "go"}) as response:
            await anext(name async for _, name, _ in events(response) if name == "question")
        dropped = (await client.post(f"{session}/queue", json={"message": "no"})).json()["id"]
        await client.post(f"{session}/queue", json={"message": "steer"})
        assert (await client.delete(f"{session}/queue/{dropped}")).json() == {"cancelled": True}
    async with serving(App(agents=Agent(scripted.llm(), [pay]))) as client:
        [question] = (await client.get(f"{session}/questions")).json()["questions"]
        cursor, text, name = (await client.get(f"{session}/queue")).json()["cursor"], "", None
        answers = [
            await client.post(f"{session}/questions/{question['id']}", json={"text": "yes"}) for _ in range(2)
        ]
        assert [each.status_code for each in answers] == [200, 409]
        while name != "idle":
            async with client.stream(
                "GET", f"{session}/stream", headers={"last-event-id": cursor}
            ) as response:
                cursor, name, data = await anext(events(response))
            text += data["chunk"]["text"] if name == "delta" else ""
        assert (text, paid, scripted.requests[1].messages[-1].text) == ("Paid twice over.", [1], "steer")
        fork = (await client.post(f"{session}/fork", json={})).json()["session_id"]
        await client.post(f"{session}/rewind", json={"to_run": 1})
        sizes = [
            len((await client.get(f"{each}/messages")).json()["messages"])
            for each in (session, f"/api/sessions/{fork}")
        ]
        assert sizes == [0, 5]


async def test_an_error_in_a_chat_is_a_message(scripted):
    def refuse(request):
        raise BadRequestError("No such model.")

    scripted.add(refuse)
    async with serving(App(agents=Agent(scripted.llm()))) as client:
        session = await new_session(client)
        (name, data), (last, _) = await chat(client, session, "go")
        assert (
            (name, last) == ("error", "done")
            and "No such model." in data["detail"]
            and "Traceback" not in data["detail"]
        )
        bad = {"message": "x", "attachments": [{"data": "!", "mime_type": "image/png"}]}
        assert [
            (await client.post(f"{session}/chat", json=body)).status_code
            for body in (bad, {"message": " "}, {})
        ] == [400, 400, 422]


async def test_a_port_in_use_is_a_clear_message(scripted):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigError, match="already in use"),
    ):
        await asyncio.wait_for(App(agents=Agent(scripted.llm())).a_serve(port=taken.getsockname()[1]), 10)


def test_a_bad_setting_stops_serve_with_one_message(cli, workspace):
    (workspace / "minimal_agent.toml").write_text('[[hooks.rules]]\non = "turn_edn"\npush = "x"')
    done = cli("serve", "--port", "0")
    assert done.returncode == 2 and "turn_edn" in done.stderr and "Traceback" not in done.stderr
