from fastapi import APIRouter
from playwright.async_api import expect

from minimal_agent import Agent, App, hookimpl
from minimal_agent_plugins.frontends.webui.api import Panel
from minimal_agent_plugins.server.api import Live, RequestOwner
from tests.plugins.frontends.webui.driving import press, say
from tests.plugins.frontends.webui.test_owners import by_cookie
from tests.plugins.server.serving import serving

SCRIPT = """
import { label } from "./label.js";
export default async function (body, { sessionId, get, h }) {
  body.append(h("p", label, (await get(`notes/${sessionId}`)).text));
}
"""
router = APIRouter()


@router.get("/notes/{session_id}")
async def notes(live: Live, owner: RequestOwner):
    return {"text": f"<b>{owner}</b>"}


class Notes:
    def __init__(self, folder):
        self._folder = folder

    @hookimpl(optionalhook=True)
    def register_routes(self):
        return [router]

    @hookimpl(optionalhook=True)
    def register_panels(self):
        return [Panel("notes", "Notes", self._folder / "panel.js")]


class Broken:
    @hookimpl(optionalhook=True)
    def register_panels(self):
        return [Panel("broken", "Broken", "absent.js")]


async def test_a_plugins_panel_runs_under_the_policy_and_sees_only_its_owners_session(
    page, scripted, tmp_path
):
    (tmp_path / "panel.js").write_text(SCRIPT)
    (tmp_path / "label.js").write_text('export const label = "Of ";')
    (tmp_path / "source.py").write_text("")
    scripted.add("Hello.")
    agent = Agent(scripted.llm(), plugins=[Broken(), Notes(tmp_path)])
    async with serving(App(agents=agent, auth=by_cookie)) as client:
        url = str(client.base_url).rstrip("/")
        assert not (await page.request.get(f"{url}/ui/panels/notes/panel.js")).ok
        await page.context.add_cookies([{"name": "user", "value": "alice", "url": url}])
        assert (await page.request.get(f"{url}/ui/panels/notes/source.py")).status == 404
        await page.goto(url)
        await say(page, "Hi")
        await expect(page.locator("#log")).to_contain_text("Hello.")
        await press(page, "Notes")
        await expect(page.locator("#panel-body")).to_have_text("Of <b>alice</b>")
        await page.context.add_cookies([{"name": "user", "value": "bob", "url": url}])
        await press(page, "Notes")
        await expect(page.locator("#panel-body")).to_contain_text("There is no session")
        await page.goto("about:blank")
