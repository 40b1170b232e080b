"""What `auth` keeps from whom: mounted apps from strangers, and approvals from a session's own owner."""

import json

import pytest
from fastapi import APIRouter, FastAPI, Header, HTTPException, Request, WebSocket
from fastapi.responses import PlainTextResponse
from fastapi.testclient import TestClient
from starlette.testclient import WebSocketDenialResponse

from minimal_agent import Agent, App, tool
from minimal_agent.testing import call
from tests.plugins.server.serving import new_session, serving
from tests.plugins.server.test_owners import a2a, a2a_message, app_for, by_header, sign_in, until_question


def test_auth_covers_mounts_and_plain_routes_but_not_a_mounted_page(scripted):
    def auth(user: str = Header("")):
        if not user:
            raise HTTPException(401)
        return user

    inner = FastAPI()

    @inner.post("/echo")
    async def echo(request: Request):
        return PlainTextResponse(await request.body())

    @inner.websocket("/socket")
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text("Hello.")
        await socket.close()

    app, router = App(agents=Agent(scripted.llm()), auth=auth), APIRouter()
    router.add_route("/echo", echo, ["POST"])
    app.include_router(router, prefix="/included")
    app.add_route("/echo", echo, ["POST"])
    app.mount("/admin", inner)
    app.mount("/static", app.page(PlainTextResponse("Logo.")))
    ada = {"user": "ada"}
    with TestClient(app) as client:
        for path in ("/admin/echo", "/echo", "/included/echo"):
            assert client.post(path, json=7).status_code == 401
            assert client.post(path, json=7, headers=ada).text == "7"
        assert client.get("/static/logo").text == "Logo."
        with pytest.raises(WebSocketDenialResponse), client.websocket_connect("/admin/socket"):
            pass
        with client.websocket_connect("/admin/socket", headers=ada) as socket:
            assert socket.receive_text() == "Hello."


@pytest.mark.parametrize("may_approve", [None, lambda owner, question: owner == "boss"])
async def test_an_owner_can_refuse_their_own_call_but_only_staff_approve_it(scripted, may_approve):
    paid = []
    pay = tool(name="pay", needs_permission=True)(lambda: paid.append(1))
    app = App(agents=Agent(scripted.llm(), [pay]), auth=by_header, may_approve=may_approve)
    scripted.add(call("pay"), "Not paid.", call("pay"), "Paid.")
    async with serving(app) as client:
        sign_in(client, "alice")
        session = await new_session(client)
        [live] = app.state.host.sessions
        address = f"{session}/questions/{(await until_question(client, session, 'Pay.'))['id']}"
        for text in ("yes", "y", "1", True):
            assert (await client.post(address, json={"text": text})).status_code == 403
        assert (await client.post(address, json={"text": "no"})).status_code == 200
        await live.wait()
        assert paid == []

        question = await until_question(client, session, "Pay.")
        async with app.state.host.using(live.session_id) as for_staff:
            assert await for_staff.answer(question["id"], "yes")
        await live.wait()
    assert paid == [1]


async def test_nor_does_an_owner_approve_over_a2a_or_ag_ui(scripted, workspace):
    paid = []
    scripted.add(call("pay"), call("pay"))
    async with serving(app_for(scripted, workspace, paid)) as client:
        sign_in(client, "alice")
        task = json.loads(await a2a(client, "SendMessage", message=a2a_message("Pay.")))["result"]["task"]
        refusal = await a2a(client, "SendMessage", message=a2a_message("yes", taskId=task["id"]))
        assert "waits for a reviewer" in refusal

        run = {"threadId": "t", "runId": "1", "messages": [{"id": "1", "role": "user", "content": "Pay."}]}
        asked = (await client.post("/ag-ui/default", json=run)).text
        [interrupt] = json.loads(asked.rpartition("data:")[2])["outcome"]["interrupts"]
        resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": "yes"}]
        refused = await client.post("/ag-ui/default", json=run | {"runId": "2", "resume": resume})
        assert "waits for a reviewer" in refused.text
    assert paid == []
