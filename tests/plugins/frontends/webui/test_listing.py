"""The list of sessions, without a browser."""

import json

import pytest

from minimal_agent import Agent, App, SessionManager, tool
from minimal_agent.session import DirectoryReader
from minimal_agent.testing import call
from minimal_agent_plugins.frontends.webui import catalog
from tests.plugins.server.serving import chat, new_session, serving
from tests.plugins.server.test_owners import by_header, sign_in, until_question


@tool(needs_permission=True)
def pay() -> str:
    """Pay."""
    return "Paid."


@tool(read_only=True)
def broken() -> str:
    """Fail."""
    raise OSError("no disk")


async def listed(client, **query):
    response = await client.get("/ui/sessions/list", params=query)
    assert response.status_code == 200, response.text
    return response.json()


async def titles(client, **query):
    return [each["title"] for each in (await listed(client, **query))["sessions"]]


async def label(client, session, **labels):
    return await client.post(f"{session.replace('/api/', '/ui/')}/labels", json=labels)


async def talked(client, *messages):
    session = await new_session(client)
    for message in messages:
        await chat(client, session, message)
    return session


@pytest.mark.parametrize("manager", [SessionManager, SessionManager.in_memory])
async def test_a_name_and_a_pin_are_stored_while_a_turn_runs_and_outlast_it(scripted, manager):
    scripted.add(call("pay"), "Paid.", "Hello.")
    sessions = manager()

    def app():
        return App(agents=Agent(scripted.llm(), [pay], session_manager=sessions))

    async with serving(first := app()) as client:
        session = await new_session(client)
        question = await until_question(client, session, "Pay")
        assert (await label(client, session, name=" The \n bill ")).json()["name"] == "The bill"
        await label(client, session, pinned=True)
        [row] = (await listed(client))["sessions"]
        assert (row["title"], row["pinned"], row["needs_you"]) == ("The bill", True, True)
        await client.post(f"{session}/questions/{question['id']}", json={"text": "yes"})
        await first.state.host.idle()
        await talked(client, "Later")
    async with serving(app()) as client:
        assert await titles(client) == ["The bill", "Later"]
        assert await titles(client, q="bill pay") == ["The bill"]
        assert (await label(client, session, name="x" * 201)).status_code == 422
        await label(client, session, name="", pinned=False)
        assert await titles(client) == ["Later", "Pay"]


async def test_search_and_filters_look_inside_the_messages(scripted):
    scripted.add(
        "Yes.", "Die Straße zum Café.", "明日は東京へ行きます", call("broken"), "ПРИВЕТ, किताब", "Zebra."
    )
    async with serving(App(agents=Agent(scripted.llm(), [broken]))) as client:
        first = await talked(client, "First", "Where is the blue walrus?")
        await talked(client, "Second", "Try it")
        for query, title, match in [
            ("walrus", "First", "walrus"),
            ("WALRUS  blue", "First", "blue"),
            ("cafe STRASSE", "First", "Straße"),
            ("東京", "Second", "東京"),
            ("привет", "Second", "ПРИВЕТ"),
            ("किताब", "Second", "किताब"),
        ]:
            [row] = (await listed(client, q=query))["sessions"]
            assert (row["title"], row["snippet"][1]) == (title, match)
        [row] = (await listed(client, q="zum"))["sessions"]
        assert row["snippet"] == ["Die Straße ", "zum", " Café."]
        session_id = first.rpartition("/")[2]
        for query in ("01", session_id[:4], "walrus 東京", "zebra", '".*', "\0"):
            assert await titles(client, q=query) == []
        assert await titles(client, q=session_id) == ["First"]
        assert await titles(client, errors=True) == await titles(client, tool="broken") == ["Second"]
        assert await titles(client, errors=True, q="walrus") == []
        await chat(client, first, "More")
        assert await titles(client, q="zebra") == ["First"]


async def test_what_is_deleted_forgotten_or_anothers_is_not_found_and_not_kept(scripted):
    scripted.add("A.", "B.", "C.")
    app = App(agents=Agent(scripted.llm()), auth=by_header)
    async with serving(app) as client:
        sign_in(client, "alice")
        doomed, given, kept = [await talked(client, f"secret {name}") for name in ("doomed", "given", "kept")]
        assert len(await titles(client, q="secret")) == 3
        await client.delete(doomed)
        SessionManager().assign(given.rpartition("/")[2], "carol")
        assert await titles(client, q="secret") == ["secret kept"]
        hers, _ = app.state.catalogs["alice"]
        assert len(hers._entries) == 1
        for user in ("bob", None):
            sign_in(client, user)
            found = await listed(client, q="secret", current=kept.rpartition("/")[2])
            assert found == {"sessions": [], "next": None, "current": None}
        await app.agents["default"].forget("alice")
        assert not hers._entries


async def test_pages_read_only_their_own_sessions_and_other_processes_are_noticed(scripted, monkeypatch):
    manager = SessionManager()
    ids = [manager.create_session(model="m", backend="b").session_id for _ in range(30)][::-1]
    async with serving(App(agents=Agent(scripted.llm()))) as client:
        seen, after = [], ""
        while after is not None:
            found = await listed(client, limit=7, after=after)
            seen, after = seen + [each["session_id"] for each in found["sessions"]], found["next"]
        assert seen == ids
        assert (await client.get("/ui/sessions/list", params={"after": "x"})).status_code == 400

        read, plain = set(), DirectoryReader.read

        def noting(self, *given):
            read.add(self.directory.name)
            return plain(self, *given)

        monkeypatch.setattr(DirectoryReader, "read", noting)
        monkeypatch.setattr(catalog, "SWEEP_SECONDS", 0)
        await listed(client, limit=3)
        assert read == set(ids[:4])

        meta = manager.read_meta(ids[-1]).model_dump(mode="json") | {
            "title": "Dear",
            "usage": {"cost_usd": 2},
        }
        manager.records(ids[-1]).annotate("session.json", json.dumps(meta).encode())
        assert await titles(client, min_cost=1.5) == ["Dear"]
        assert await titles(client, min_cost=2.5) == []


async def test_text_past_the_cap_is_still_found_but_not_kept(scripted, monkeypatch):
    monkeypatch.setattr(catalog, "MAX_TEXT_BYTES", 50_000)
    scripted.add(*["plum " * 2000] * 4)
    async with serving(App(agents=Agent(scripted.llm()))) as client:
        for number in range(4):
            await talked(client, f"Task {number}")
        for _ in range(2):
            assert len(await titles(client, q="plum")) == 4
            assert 20_000 < sum(each._text_bytes() for each in catalog._catalogs) <= 50_000


async def test_the_api_lists_a_page_or_a_status(scripted):
    scripted.add("One.", "Two.", "Three.")
    async with serving(App(agents=Agent(scripted.llm()))) as client:
        for task in "abc":
            await talked(client, task)
        await new_session(client)

        async def found(**query):
            response = await client.get("/api/sessions", params=query)
            return [each["title"] for each in response.json()["sessions"]]

        assert await found() == [None, "c", "b", "a"]
        assert await found(limit=2, offset=1) == ["c", "b"]
        assert await found(status=["completed", "error"], offset=2) == ["a"]
        assert (await client.get("/api/sessions?status=nice")).status_code == 400
