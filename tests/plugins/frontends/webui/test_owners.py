from fastapi import Cookie
from playwright.async_api import expect

from minimal_agent import Agent, App
from tests.plugins.frontends.webui.driving import say
from tests.plugins.server.serving import serving


def by_cookie(user: str = Cookie()):
    return user


async def test_the_web_chat_shows_each_user_only_their_own_sessions(page, scripted):
    scripted.add("Hello, **Alice**.")
    async with serving(App(agents=Agent(scripted.llm()), auth=by_cookie)) as client:
        url = str(client.base_url)
        await page.context.add_cookies([{"name": "user", "value": "alice", "url": url}])
        await page.goto(url)
        await say(page, "My secret")
        await expect(page.locator(".prose strong")).to_have_text("Alice")
        await expect(page.locator("#sessions")).to_contain_text("My secret")
        await page.context.add_cookies([{"name": "user", "value": "bob", "url": url}])
        await page.reload()
        await expect(page.locator("body")).to_contain_text("There is no session")
        await expect(page.locator("body")).not_to_contain_text("My secret")
