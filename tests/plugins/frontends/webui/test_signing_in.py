import re

import httpx2
import pytest
from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from fastapi.testclient import TestClient
from playwright.async_api import expect

from minimal_agent import Agent, App
from minimal_agent.testing import call
from tests.plugins.frontends.webui.driving import opened, say
from tests.plugins.frontends.webui.test_browser import PIXEL
from tests.plugins.server.serving import serving

STATUS = "url => fetch(url).then(response => response.status, () => 'refused')"


def neighbour():
    """Another local server, which notes the headers that it is sent."""
    app = FastAPI()
    app.token, app.seen = "", []

    @app.get("/", response_class=HTMLResponse)
    def index(request: Request):
        app.seen.append(dict(request.headers))
        return "<p>Next door."

    return app


async def test_what_another_port_is_sent_opens_no_session(page, scripted):
    scripted.add("Private.")
    app, other = App(agents=Agent(scripted.llm())), neighbour()
    async with serving(app) as ours, serving(other) as theirs:
        app.get("/away")(lambda: RedirectResponse(f"{theirs.base_url}/"))
        await page.goto(f"{ours.base_url}/?token={app.token}")
        await say(page, "Hello.")
        await expect(page.locator(".prose")).to_have_text("Private.")
        session = page.url.partition("#")[2]
        assert app.token not in page.url
        assert await page.evaluate(STATUS, "/away") == "refused" and not other.seen

        await page.goto(f"{theirs.base_url}/")
        assert await page.evaluate("localStorage.length") == 0
        cookie = other.seen[0]["cookie"]
        assert app.token not in str(other.seen)
        value = cookie.partition("=")[2]
        paths = ["/api/sessions", f"/api/sessions/{session}/messages", f"/ui/sessions/{session}/changes"]
        async with httpx2.AsyncClient(base_url=ours.base_url, trust_env=False) as client:
            for more in ({}, {"authorization": f"Bearer {value}"}, {"x-minimal-agent-key": value}):
                headers = {"cookie": cookie, **more}
                for path in paths:
                    assert (await client.get(path, headers=headers)).status_code == 401
                posted = await client.post(
                    f"/api/sessions/{session}/queue", json={"message": "go"}, headers=headers
                )
                assert posted.status_code == 401
            assert (await client.get("/api/sessions", params={"token": value})).status_code == 401


async def test_servers_that_share_a_token_work_in_new_tabs_each_with_its_own_key(page, scripted):
    first, second = App(agents=Agent(scripted.llm())), App(agents=Agent(scripted.llm()))
    context = await page.context.browser.new_context()
    async with serving(first) as one, serving(second) as two:
        for client in (one, two):
            await (await context.new_page()).goto(f"{client.base_url}/?token={first.token}")
        tab = await context.new_page()
        await tab.route(re.compile("^https:"), lambda route: route.abort())  # Swagger UI's files
        for address in (f"{one.base_url}/", f"{one.base_url}/docs", f"{two.base_url}/"):
            assert (await tab.goto(address)).status == 200
            assert await tab.evaluate(STATUS, "/api/sessions") == 200
        del one.headers["authorization"]
        key = {"x-minimal-agent-key": await tab.evaluate("minimalAgentKey()")}
        assert (await one.get("/api/sessions", headers=key)).status_code == 401
        await context.close()


async def test_the_users_own_routes_open_by_address_only_when_marked(page, scripted, workspace):
    app = App(agents=Agent(scripted.llm()))
    (workspace / "site").mkdir()
    (workspace / "site/mine.html").write_text('<script src="/access.js"></script>')
    app.mount("/site", app.page(StaticFiles(directory="site")))
    app.mount("/private", StaticFiles(directory="site"))
    app.get("/")(lambda: "my data")
    async with serving(app) as client:
        await page.goto(f"{client.base_url}/site/mine.html?token={app.token}")
        assert page.url == f"{client.base_url}/site/mine.html"
        assert await page.evaluate(STATUS, "/") == 200
        for path in ("/", "/private/mine.html"):
            response = await page.goto(f"{client.base_url}{path}")
            assert response.status == 401 and "App.page" in await response.text()


def test_a_websocket_needs_the_key_and_the_cookie_is_not_enough(scripted):
    app = App(agents=Agent(scripted.llm()))

    @app.websocket("/socket")
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text("hello")

    with TestClient(app) as client:
        [key] = re.findall("[0-9a-f]{64}", client.get("/", params={"token": app.token}).text)
        with client.websocket_connect(f"/socket?key={key}") as socket:
            assert socket.receive_text() == "hello"
        with pytest.raises(WebSocketDisconnect), client.websocket_connect("/socket"):
            pass


async def test_a_presented_image_is_loaded_with_the_key(page, scripted, workspace):
    (workspace / "a.png").write_bytes(PIXEL)
    scripted.add(call("present", view="image", file="a.png"), "Shown.")
    config = {"present": {"enabled": True}}
    agent = Agent(scripted.llm(), plugins=["present", "media"], workspace_root=workspace, config=config)
    async with opened(page, agent):
        await say(page, "Show it.")
        await expect(page.locator(".card img")).to_have_js_property("naturalWidth", 1)
