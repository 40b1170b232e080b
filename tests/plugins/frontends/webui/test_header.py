"""The header: its pickers, branches, changes and tool switches, and a rewind's undo."""

import asyncio

import pytest
from fastapi import Header
from playwright.async_api import expect

from minimal_agent import Agent, App, SessionManager, tool
from minimal_agent.testing import call
from minimal_agent_plugins.frontends.webui import branches
from tests.plugins.server.serving import chat, new_session, serving

from .driving import opened, press, say
from .looking import barriers, screenshots

CLASSES = {"light": "small", "standard": "scripted", "heavy": "huge"}


@pytest.fixture
def classed(scripted, monkeypatch):
    """An agent with three classes of model, of which the dearest is above its ceiling."""
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    models = {name: {"model": model, "backend": "openai"} for name, model in CLASSES.items()}
    models["standard"]["backend"] = "scripted"
    return Agent.from_config(llm=scripted.llm(), config={"llm": {"models": models, "max_class": "standard"}})


def by_header(user: str | None = Header(None)):
    return user


def offered(choices, kind):
    return [each["value"] for each in choices[kind]["options"]]


async def test_the_pickers_offer_only_what_the_slash_commands_allow(classed):
    async with serving(App(agents=classed, auth=by_header)) as client:
        for user, models, modes in [
            ({}, ["default", "light"], ["read-only", "plan", "ask", "auto"]),
            ({"user": "bob"}, [], ["read-only", "plan", "ask"]),
        ]:
            client.headers.update(user)
            before = (await client.get("/ui/welcome/choices")).json()
            assert (await client.get("/api/sessions")).json()["sessions"] == []
            session = await new_session(client)
            address = f"{session.replace('/api/', '/ui/')}/choices"
            after = (await client.get(address)).json()
            assert after == before | {"can_rewind": True, "can_diff": not user}
            assert (offered(after, "model"), offered(after, "mode")) == (models, modes)
            if not user:
                await client.post(f"{session}/commands", json={"line": "/ceiling light"})
                assert offered((await client.get(address)).json(), "model") == ["light"]


async def test_branches_are_paged_and_undo_lasts_until_the_next_run(scripted, monkeypatch):
    monkeypatch.setattr(branches, "PAGE", 2)
    async with serving(app := App(agents=Agent(scripted.llm(), plugins=["rewind"]))) as client:
        session = await new_session(client)

        async def read(path):
            return (await client.get(session.replace("/api/", "/ui/") + path)).json()

        for number in (1, 2, 3):
            scripted.add(f"Reply {number}")
            await chat(client, session, f"Try {number}")
            assert await read("/undo") == {"undo": None}
            await client.post(f"{session}/rewind", json={"to_run": number})
            assert (await read("/undo"))["undo"]["number"] == number
        scripted.add("Cut sho")
        await chat(client, session, "Try 4")
        [live] = app.state.host.sessions
        live.session.history.withdraw(live.session.history.lines[-1])
        assert await read("/undo") == {"undo": None}
        assert [each["number"] for each in (await client.get(f"{session}/branches")).json()["branches"]] == [
            1,
            2,
            3,
        ]
        undo = await client.post(f"{session}/commands", json={"line": "/rewind undo"})
        assert "checkout of branch 3" in undo.text
        pages = [(await read(path))["branches"] for path in ("/branches", "/branches?before=2")]
        assert [[each["prompt"] for each in page] for page in pages] == [["Try 3", "Try 2"], ["Try 1"]]


async def test_choices_hold_from_the_first_message_and_follow_the_open_session(page, scripted, classed):
    async def pick(picker, item):
        await page.get_by_role("button", name=picker).click()
        await page.locator(".menu button", has_text=item).click()

    async def shows(*labels):
        await expect(page.locator(".picker button:visible")).to_have_text(list(labels))

    @tool(category="files")
    def tidy() -> str:
        """Tidy up."""

    scripted.add("Looks fine.")
    reviewer = Agent(scripted.llm("careful"), [tidy], plugins=["standard"])
    async with opened(page, {"coder": classed, "reviewer": reviewer}):
        await pick("Model: scripted", "Another model…")
        await page.keyboard.type("huge\n")
        await shows("coder", "huge", "Ask")
        await say(page, "Review it.")
        await expect(page.locator("body")).to_contain_text("llm.max_class")

        await pick("Agent: coder", "reviewer")
        await pick("Model: careful", "Another model…")
        await page.keyboard.type("quick\n")
        await page.get_by_role("button", name="Mode: Ask").click()
        await screenshots(page, "header-mode")
        await page.keyboard.press("Home")
        await page.keyboard.press("Enter")
        await shows("reviewer", "quick", "Read-only")
        assert SessionManager().list_sessions() == []
        await say(page, "Review it.")
        await expect(page.locator(".prose")).to_have_text("Looks fine.")
        assert "now read-only" in repr(scripted.requests[0].messages)
        await page.reload()
        await shows("reviewer", "quick", "Read-only")
        await pick("Model: quick", "careful")
        await shows("reviewer", "careful", "Read-only")

        await press(page, "Tools")
        await page.get_by_role("switch", name="All of files").click()
        await expect(page.get_by_role("switch", name="tidy")).not_to_be_checked()
        await page.get_by_role("switch", name="tidy").click()
        await expect(page.locator(".toggle .bad")).to_contain_text("its category, files, is switched off")
        await screenshots(page, "header-tools")
        await page.get_by_role("switch", name="All of files").click()
        await expect(page.get_by_role("switch", name="tidy")).to_be_checked()

        await say(page, "/new coder")
        await shows("coder", "scripted", "Ask")


async def test_changes_a_rewind_in_a_turn_its_undo_a_checkout_and_one_fork(page, scripted, workspace):
    file, started = workspace / "a.txt", asyncio.Event()
    file.write_text("one\n")

    @tool
    def write() -> None:
        file.write_text("<b>two</b>\n")

    @tool(read_only=True)
    async def wait() -> None:
        started.set()
        await asyncio.Event().wait()

    scripted.add(call("write"), "Written.", call("wait"))
    agent = Agent(scripted.llm(), [write, wait], workspace_root=workspace, plugins=["rewind"])
    async with opened(page, agent):
        await say(page, "Write it.")
        await expect(page.locator(".prose")).to_have_text("Written.")
        await press(page, "Changes")
        await expect(page.locator(".changes :is(.removed, .added)")).to_have_text(["-one", "+<b>two</b>"])
        await screenshots(page, "header-changes")
        await press(page, "Branches")

        await say(page, "Wait.")
        await started.wait()
        await press(page.locator(".user").first, "Rewind")
        await expect(page.locator("dialog")).to_contain_text("A turn is still running")
        await screenshots(page, "header-rewind")
        await press(page.locator("dialog"), "Rewind")
        await expect(page.locator(".branches b")).to_have_text(["Wait."])
        await page.reload()
        await expect(page.locator("#undo")).to_have_text("Rewound.Undo")
        assert file.read_text() == "one\n"

        await press(page, "Branches")
        await press(page, "Check out branch 1")
        await press(page.locator("dialog"), "Check out")
        await expect(page.locator(".branches li")).to_have_count(2)
        await expect(page.locator(".prose")).to_have_text("Written.")
        assert file.read_text() == "<b>two</b>\n"
        await screenshots(page, "header-branches")
        assert await barriers(page) == []

        await page.locator(".user").last.get_by_role("button", name="Fork").dblclick(delay=100)
        await expect(page.locator(".user")).to_have_count(1)
        assert len(agent.session_manager.list_sessions()) == 2
