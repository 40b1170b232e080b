import asyncio

from playwright.async_api import expect

from minimal_agent import Agent, App, SessionManager, tool
from minimal_agent.testing import call
from tests.plugins.frontends.webui.driving import press, say
from tests.plugins.frontends.webui.looking import barriers, screenshots
from tests.plugins.frontends.webui.test_listing import pay
from tests.plugins.server.serving import serving


async def test_signing_in_and_keeping_track_of_sessions(page, scripted):
    go_on = asyncio.Event()

    @tool(read_only=True)
    async def slow() -> str:
        """Wait."""
        await go_on.wait()
        return "Done."

    for _ in range(52):
        SessionManager().create_session(model="m", backend="b")
    scripted.add(call("slow"), call("pay"), "The <b>blue</b> walrus lives in the Arctic, and eats clams.")
    app = App(agents=Agent(scripted.llm(), [slow, pay]))
    rows = page.locator("#sessions [data-id]")

    async def sign_in(token):
        await page.get_by_label("Token").fill(token)
        await page.keyboard.press("Enter")

    async def choose(title, action):
        await press(page, f"Options for {title}")
        await page.get_by_role("menuitem", name=action).click()

    async with serving(app) as client:
        assert (await page.goto(str(client.base_url))).status == 401
        await sign_in("wrong")
        await expect(page.get_by_role("alert")).to_have_text("That is not this server's token.")
        await screenshots(page, "sign-in")
        await sign_in(app.token)
        await expect(rows).to_have_count(50)
        # As with another port's cookie: the page opens, and its requests are refused.
        await page.evaluate("localStorage.clear()")
        await page.reload(wait_until="commit")
        await sign_in(app.token)
        await press(page, "Show more")
        await expect(rows).to_have_count(52)
        # Other requests may have been refused before the page left for the sign-in page.
        page.problems[:] = [each for each in page.problems if "needs the server's token" not in each]

        await say(page, "Research the animal")
        research = rows.filter(has_text="Research the animal")
        await expect(research).to_contain_text("Working")
        await expect(page.locator("#log")).to_contain_text("slow")
        await page.locator("#new").click()
        await say(page, "Pay the bill")
        await expect(rows.first).to_contain_text("Needs you")
        await page.locator("#new").click()
        go_on.set()
        await expect(research).to_contain_text("Finished")

        await choose("Pay the bill", "Rename")
        await page.keyboard.type("Invoices")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("button", name="Options for Invoices")).to_be_focused()
        await choose("Invoices", "Pin")
        await expect(page.locator("#sessions li").first).to_have_text("Pinned")
        await expect(rows.first).to_contain_text("Invoices")
        await expect(rows).to_have_count(54)
        await screenshots(page, "sidebar")

        await page.get_by_role("searchbox", name="Search sessions").fill("walrus blue")
        await expect(rows).to_have_count(1)
        await expect(rows.locator(".snippet")).to_contain_text("The <b>blue</b> walrus")
        await press(page, "Filters")
        await screenshots(page, "sidebar-search")
        assert await barriers(page) == []
        await page.get_by_label("Used tool").fill("pay")
        await expect(page.locator("#sessions-note")).to_have_text("No session matches.")
        await press(page, "Clear")
        await research.get_by_role("link").click()
        await expect(page.locator("#title")).to_have_text("Research the animal")
        await expect(research).not_to_contain_text("Finished")
        await choose("Research the animal", "Delete")
        await press(page, "Delete")
        await expect(rows).to_have_count(0)
        await page.goto("about:blank")
