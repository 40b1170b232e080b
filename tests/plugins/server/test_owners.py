"""A served app with two users: whatever the second asks for, nothing of the first's comes back."""

import base64
import json
import re
from contextlib import asynccontextmanager
from types import ModuleType, SimpleNamespace
from uuid import UUID

import pytest
from fastapi import APIRouter, Header, Request
from fastapi.routing import iter_route_contexts

from minimal_agent import Agent, App, Inject, SessionManager, hookimpl, tool
from minimal_agent.testing import call
from minimal_agent_plugins.server.api import Hosted
from tests.plugins.server.serving import chat, events, new_session, serving

SECRET = "alices-secret"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
NO_SUCH_ID = "20200101-000000-" + "0" * 32
BODIES = {
    "chat": {"message": "hello"},
    "queue": {"message": "hello", "wake": False},
    "{question_id}": {"text": "yes"},
    "commands": {"line": "/sessions"},
    "tools": {"name": "pay", "on": False},
    "rewind": {"to_run": 1, "dry_run": True},
    "markdown": {"text": "hello"},
    "resend": {"run": 1},
}
"""For a POST, by the last part of its path."""
PROTOCOLS = {"/a2a/{agent}", "/ag-ui/{agent}"}
"""They name sessions in their bodies, so each has a test of its own below."""


def by_header(user: str | None = Header(None)):
    return user


def app_for(scripted, workspace, paid=None, auth=by_header, plugins=None, **options):
    pay = tool(name="pay", needs_permission=True)(lambda: paid.append(1))
    agent = Agent(scripted.llm(), [pay], workspace_root=workspace, plugins=["standard", *(plugins or ())])
    return App(agents=agent, auth=auth, **options)


def sign_in(client, user):
    client.headers.pop("user", None)
    if user:
        client.headers["user"] = user


async def until_question(client, session, message):
    async with client.stream("POST", f"{session}/chat", json={"message": message}) as response:
        return await anext(data async for _, name, data in events(response) if name == "question")


@asynccontextmanager
async def alice_at_work(scripted, workspace, plugins=None):
    """She has a finished turn with an image, an approval that waits, and a message in the queue."""
    paid = []
    app = app_for(scripted, workspace, paid, plugins=plugins)
    scripted.add(f"Noted, {SECRET}.", call("pay"))
    async with serving(app) as client:
        sign_in(client, "alice")
        session = await new_session(client)
        image = {"data": base64.b64encode(PNG).decode(), "mime_type": "image/png"}
        await chat(client, session, SECRET, attachments=[image])
        question = await until_question(client, session, f"Pay, {SECRET}")
        queued = await client.post(f"{session}/queue", json={"message": SECRET, "wake": False})
        [first, *_] = (await client.get(f"{session}/calls")).json()["calls"]
        [live] = app.state.host.sessions
        ids = {
            "session_id": live.session_id,
            "run_id": first["run_id"],
            "call_id": first["call_id"],
            "question_id": question["id"],
            "message_id": queued.json()["id"],
            "key": live.session.records.names("data")[0],
            "agent": "default",
            "name": "main.js",
            "line": str(len(live.session.view.transcript) - 3),
        }
        before = live.session.offsets
        yield SimpleNamespace(app=app, client=client, ids=ids, live=live)
        await live.session.flush()
        assert (live.session.offsets, len(live.questions), paid) == (before, 1, [])


async def routes_of(app, client):
    """Those of the OpenAPI document, and those that are left out of it."""
    documented = (await client.get("/openapi.json")).json()["paths"]
    routes = {(method.upper(), path) for path, methods in documented.items() for method in methods}
    for route in iter_route_contexts(app.routes):
        routes |= {(method, route.path) for method in route.methods}
    assert len(routes) > 35
    routes -= {("POST", path) for path in PROTOCOLS}
    return sorted(routes, key=lambda route: (route[0] == "DELETE", route))


async def visit(client, method, path, ids):
    """A parameter that is not known here gets the session's id. Of a stream, only the start is read."""
    address = re.sub(r"\{(\w+)\}", lambda found: ids.get(found[1], ids["session_id"]), path)
    body = BODIES.get(path.rpartition("/")[2], {}) if method == "POST" else None
    async with client.stream(method, address, json=body) as response:
        if "event-stream" in response.headers.get("content-type", ""):
            return response.status_code, await anext(
                line async for line in response.aiter_lines() if line.startswith("data")
            )
        return response.status_code, (await response.aread()).decode(errors="replace")


async def leaks(served, user):
    """The routes on which this user learns anything of Alice's session, even that it exists."""
    client, ids, found = served.client, served.ids, []
    sign_in(client, user)
    for method, path in await routes_of(served.app, client):
        status, text = await visit(client, method, path, ids)
        assert status != 422, f"Add a body for {method} {path} to BODIES: {text}"
        if set(re.findall(r"\{(\w+)\}", path)) - {"agent", "name"}:
            absent = await visit(client, method, path, ids | {"session_id": NO_SUCH_ID})
            safe = (status, text.replace(ids["session_id"], NO_SUCH_ID)) == absent and status == 404
        else:
            safe = SECRET not in text and ids["session_id"] not in text
        if not safe:
            found.append(f"{method} {path}")
    return found


@pytest.mark.parametrize("user", ["bob", "Alice", None])
async def test_no_route_gives_another_user_anything(scripted, workspace, user):
    async with alice_at_work(scripted, workspace) as served:
        assert await leaks(served, user) == []


async def test_the_same_walk_as_the_owner_reads_it_all_and_no_path_of_the_server(scripted, workspace):
    async with alice_at_work(scripted, workspace) as served:
        for method, path in await routes_of(served.app, served.client):
            # She has no sub-agent, and no panel is installed.
            if method == "GET" and "{agent_id}" not in path and not path.startswith("/ui/panels/"):
                status, text = await visit(served.client, method, path, served.ids)
                assert status == 200, (path, text)
                # The record has all that the model was sent, and the model is told where it works.
                if not re.search("/(calls|export|runs|events)", path):
                    assert str(workspace.parent) not in text, path


async def test_her_other_ids_are_nothing_in_his_own_session(scripted, workspace):
    async with alice_at_work(scripted, workspace) as served:
        client = served.client
        sign_in(client, "bob")
        ids = served.ids | {"session_id": (await new_session(client)).rpartition("/")[2]}
        for method, path in await routes_of(served.app, client):
            if not path.endswith("/chat"):
                status, text = await visit(client, method, path, ids)
                assert SECRET not in text and served.ids["session_id"] not in text, path
                assert status == 404 or "{key}" not in path


async def test_a_plugins_route_is_safe_by_default_and_the_walk_finds_one_that_is_not(scripted, workspace):
    router = APIRouter(prefix="/extra")

    def read(session_id):
        return [each.text for each in SessionManager().read_messages(session_id)]

    router.get("/checked/{session_id}")(read)
    router.get("/unchecked/{chat}")(lambda chat: read(chat))

    @router.get("/titles")
    async def titles(host: Hosted):
        return [meta.title for _, meta in await host.list_sessions()]

    @router.get("/all-titles")
    async def all_titles(request: Request):
        return [meta.title for _, meta in await request.app.state.host.list_sessions()]

    @router.get("/by-query")
    def by_query(session_id: str = ""):
        return read(session_id) if session_id else []

    plugin = ModuleType("extra_routes")
    plugin.register_routes = hookimpl(optionalhook=True)(lambda: [router])
    async with alice_at_work(scripted, workspace, [plugin]) as served:
        assert await leaks(served, "bob") == ["GET /extra/all-titles", "GET /extra/unchecked/{chat}"]
        hers = served.ids["session_id"]
        for query in ([hers], [hers, ""], ["", hers]):
            response = await served.client.get("/extra/by-query", params={"session_id": query})
            assert response.status_code == 404


async def a2a(client, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return (await client.post("/a2a/default", json=body, headers={"a2a-version": "1.0"})).text


def a2a_message(text, **ids):
    return {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": text}], **ids}


async def test_a2a_contexts_and_tasks_are_their_owners(scripted, workspace):
    paid = []
    scripted.add(call("pay"))
    async with serving(app_for(scripted, workspace, paid)) as client:
        sign_in(client, "alice")
        task = json.loads(await a2a(client, "SendMessage", message=a2a_message(SECRET)))["result"]["task"]

        async def try_everything(context):
            task_id = task["id"].replace(task["contextId"], context)
            replies = [await a2a(client, "ListTasks", contextId=context)]
            for method in ("GetTask", "SubscribeToTask", "CancelTask"):
                replies.append(await a2a(client, method, id=task_id))
            for method in ("SendMessage", "SendStreamingMessage"):
                for named in ({"taskId": task_id}, {"contextId": context}):
                    replies.append(await a2a(client, method, message=a2a_message("yes", **named)))
            return [reply.replace(context, "ID") for reply in replies]

        for user in ("bob", None):
            sign_in(client, user)
            replies = await try_everything(task["contextId"])
            assert replies == await try_everything(NO_SUCH_ID)
            assert all("There is no" in reply for reply in replies)
        sign_in(client, "alice")
        assert "TASK_STATE_INPUT_REQUIRED" in await a2a(client, "GetTask", id=task["id"]) and not paid


async def ag_ui(client, text):
    message = {"id": text, "role": "user", "content": text}
    body = {"threadId": "t1", "runId": text, "messages": [message], "tools": [], "context": []}
    response = await client.post("/ag-ui/default", json=body | {"state": {}, "forwardedProps": {}})
    return response.headers["x-session-id"], response.text


async def test_an_ag_ui_thread_id_is_each_users_own_and_follows_an_assignment(scripted, workspace):
    scripted.add(SECRET, "b", "shared", "a2", "c")
    async with serving(app_for(scripted, workspace)) as client:
        sessions = {}
        for user in ("alice", "bob", None):
            sign_in(client, user)
            sessions[user], text = await ag_ui(client, f"from {user}")
            assert (SECRET in text) == (user == "alice")
            assert "from alice" not in repr(scripted.requests[-1].messages) or user == "alice"
        assert len(set(sessions.values())) == 3
        sign_in(client, "alice")
        assert (await ag_ui(client, "again"))[0] == sessions["alice"]
    SessionManager().assign(sessions[None], "carol")
    async with serving(app_for(scripted, workspace)) as client:
        sign_in(client, "carol")
        assert (await ag_ui(client, "mine now"))[0] == sessions[None]


async def test_an_app_whose_sessions_are_in_memory_keeps_threads_apart_and_writes_nothing(
    scripted, workspace
):
    scripted.add("a", "b", "a2")
    agent = Agent(scripted.llm(), session_manager=SessionManager.in_memory())
    async with serving(App(agents=agent, auth=by_header)) as client:
        sessions = []
        for number, user in enumerate(["alice", "bob", "alice"]):
            sign_in(client, user)
            sessions.append((await ag_ui(client, f"message {number}"))[0])
        assert sessions[0] == sessions[2] != sessions[1]
        assert (await client.get(f"{await new_session(client)}/messages")).json() == {"messages": []}
    assert list(workspace.iterdir()) == []


async def slash(client, session, line):
    return await client.post(f"{session}/commands", json={"line": line})


async def test_an_owner_has_no_operators_command_and_new_sessions_and_forks_are_theirs(scripted, workspace):
    async with alice_at_work(scripted, workspace) as served:
        client, hers = served.client, served.ids["session_id"]
        sign_in(client, "bob")
        session = await new_session(client)
        for line in ("/reload", "/model", "/ceiling", "/hooks off x", "/mcp", "/sources"):
            assert "There is no command" in (await slash(client, session, line)).json()["detail"]
        assert "/reload" not in (await slash(client, session, "/help")).json()["text"]
        assert (await slash(client, session, f"/sessions {hers}")).json()["detail"].startswith("0 sessions")
        made = [
            session.rpartition("/")[2],
            (await slash(client, session, "/new")).json()["switch_to"],
            (await client.post(f"{session}/fork")).json()["session_id"],
        ]
        listed = (await client.get("/api/sessions")).json()["sessions"]
        assert {each["session_id"]: each["owner"] for each in listed} == dict.fromkeys(made, "bob")
        sign_in(client, None)
        assert (await slash(client, await new_session(client), "/reload")).status_code == 200


async def test_an_owner_rewinds_the_conversation_and_never_the_shared_files(scripted, workspace):
    write = tool(name="write")(lambda: (workspace / "his.txt").write_text("his"))
    agent = Agent(scripted.llm(), [write], workspace_root=workspace, plugins=["rewind"])
    scripted.add(call("write"), "Written.")
    async with serving(App(agents=agent, auth=by_header)) as client:
        sign_in(client, "bob")
        session = await new_session(client)
        await chat(client, session, "Write")
        (workspace / f"{SECRET}.txt").write_text("hers")
        refused = await client.post(f"{session}/rewind", json={"to_run": 1, "conversation": False})
        assert refused.status_code == 409 and "Only the conversation" in refused.text
        assert SECRET not in (await slash(client, session, "/rewind 1")).text
        for target in ({"to_run": 1}, {"branch": 1}):
            done = await client.post(f"{session}/rewind", json=target)
            assert done.status_code == 200 and SECRET not in done.text and str(workspace) not in done.text
            messages = (await client.get(f"{session}/messages")).json()["messages"]
            assert len(messages) == (0 if "to_run" in target else 4)
            assert sorted(path.name for path in workspace.glob("*.txt")) == [f"{SECRET}.txt", "his.txt"]


@pytest.mark.parametrize("returned", [True, False, "", {"id": 7}, SimpleNamespace(id=7), 7.0])
async def test_an_auth_that_returns_no_owner_opens_nothing(scripted, workspace, returned):
    app = app_for(scripted, workspace, auth=lambda: returned)
    app.get("/mine")(lambda: "mine")
    async with serving(app) as client:
        for method in ("GET", "POST"):
            response = await client.request(method, "/api/sessions")
            assert response.status_code == 500 and "auth must return the owner" in response.text
        assert (await client.get("/mine")).json() == "mine"
    assert SessionManager().list_sessions() == []


@pytest.mark.parametrize("returned", [0, 7, UUID(int=7), "zoë@example.com"])
async def test_a_number_or_a_uuid_is_an_owner(scripted, workspace, returned):
    async with serving(app_for(scripted, workspace, auth=lambda: returned)) as client:
        assert (await client.get(await new_session(client))).json()["owner"] == str(returned)
    assert len(SessionManager().list_sessions(owner=returned)) == 1


async def test_an_open_session_that_another_process_assigns_changes_hands_at_once(scripted, workspace):
    async with serving(app_for(scripted, workspace)) as client:
        sign_in(client, "alice")
        session = await new_session(client)
        SessionManager().assign(session.rpartition("/")[2], "bob")
        assert (await client.get(f"{session}/queue")).status_code == 404
        sign_in(client, "bob")
        assert (await client.get(f"{session}/queue")).status_code == 200


async def test_an_open_session_of_a_forgotten_owner_is_not_found(scripted, workspace):
    scripted.add("Hello.")
    async with serving(app := app_for(scripted, workspace)) as client:
        sign_in(client, "alice")
        session = await new_session(client)
        await chat(client, session, "Hi")
        await app.agents["default"].forget("alice")
        assert (await client.get(f"{session}/queue")).status_code == 404


async def test_an_error_names_no_folder_of_the_server_to_an_owner(scripted, workspace):
    (workspace / "kept").write_text("a file, where a folder should be")
    async with serving(app_for(scripted, workspace, sessions_dir=workspace / "kept")) as client:
        assert str(workspace) in (await client.post("/api/sessions")).text
        sign_in(client, "alice")
        detail = (await client.post("/api/sessions")).json()["detail"]
        assert "Cannot create a session" in detail and str(workspace) not in detail


class Customer:
    def __init__(self, name):
        self.name = name


async def test_each_turn_gets_its_owners_services_also_after_a_restart(scripted):
    served = []

    @tool(needs_permission=True)
    def refund(*, customer: Inject[Customer]) -> str:
        served.append(customer.name)
        return "done"

    async def services(owner):
        return {Customer: Customer(owner)}

    def app():
        agent = Agent(scripted.llm(), [refund])
        return App(agents=agent, auth=by_header, services=services, may_approve=lambda *_: True)

    scripted.add(call("refund"), call("refund"), "Refunded.", "Refunded.")
    waiting = {}
    async with serving(app()) as client:
        for user in ("alice", "bob"):
            sign_in(client, user)
            session = await new_session(client)
            waiting[user] = f"{session}/questions/{(await until_question(client, session, 'Refund'))['id']}"
    restarted = app()
    async with serving(restarted) as client:
        for user in ("bob", "alice"):
            sign_in(client, user)
            assert (await client.post(waiting[user], json={"text": "yes"})).status_code == 200
            await restarted.state.host.if_open(waiting[user].split("/")[3]).wait()
    assert served == ["bob", "alice"]


async def test_services_are_fresh_for_each_turn_and_there_for_work_that_starts_between_turns(scripted):
    seen, names = [], {"alice": "at first"}

    @tool
    def look(*, customer: Inject[Customer]) -> str:
        seen.append(customer.name)
        return "seen"

    agent = Agent(scripted.llm(), [look])
    app = App(agents=agent, auth=by_header, services=lambda owner: {Customer: Customer(names[owner])})
    scripted.add(call("look"), "Done.", call("look"), "Done.")
    async with serving(app) as client:
        sign_in(client, "alice")
        session = await new_session(client)
        [live] = app.state.host.sessions
        async with live.session.held():
            with live.session.view.spawn(spawned_by="a hook", task="Look") as scope:
                await agent.ask("Look", session=agent.new_context(scope))
        names["alice"] = "later"
        await chat(client, session, "Look")
    assert seen == ["at first", "later"]


async def test_a_turn_whose_services_cannot_be_made_calls_no_model(scripted):
    def services(owner):
        raise LookupError("no row for password=hunter2")

    async with serving(App(agents=Agent(scripted.llm()), auth=by_header, services=services)) as client:
        sign_in(client, "alice")
        seen = dict(await chat(client, await new_session(client), "Hello"))
    assert seen["done"]["status"] == "error" and "hunter2" not in seen["error"]["detail"]
    assert not scripted.requests
