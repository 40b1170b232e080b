from playwright.async_api import expect

from minimal_agent import Agent
from minimal_agent.testing import call
from tests.plugins.frontends.webui.driving import opened, say


async def test_the_to_do_list_is_a_card_that_outlasts_a_reload(page, model):
    todos = [
        {"content": "Find <b>it</b>", "status": "completed"},
        {"content": "Mend", "status": "in_progress"},
    ]
    model.add(call("todo_write", todos=todos), "Working.")
    async with opened(page, Agent(model.llm(), plugins=["todos"])):
        await say(page, "Go.")
        await expect(page.locator(".assistant").last).to_have_text("Working.")
        for _ in range(2):
            await expect(page.locator(".card s")).to_have_text("Find <b>it</b>")
            await expect(page.locator(".card .prose strong")).to_have_text("Mend")
            await page.reload()
