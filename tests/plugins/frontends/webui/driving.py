"""Using the page as a person would."""

from contextlib import asynccontextmanager

from minimal_agent import App
from tests.plugins.server.serving import serving


@asynccontextmanager
async def opened(page, agents):
    app = App(agents=agents)
    async with serving(app) as client:
        await page.goto(f"{client.base_url}/?token={app.token}")
        yield client
        await page.goto("about:blank")


async def say(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


async def press(within, name):
    await within.get_by_role("button", name=name, exact=True).last.click()
