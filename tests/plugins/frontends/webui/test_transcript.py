"""What a person does with the messages of a conversation."""

from playwright.async_api import expect

from minimal_agent import Agent, tool
from minimal_agent.testing import call
from minimal_agent.tools import ToolError
from minimal_agent_plugins.frontends.webui import pages
from tests.plugins.frontends.webui.driving import opened, press, say
from tests.plugins.frontends.webui.looking import barriers, screenshots

REPLY = r"""It costs $5 to $10, and $e^{i\pi} + 1 = 0$. See https://example.org/roots.

$$
\begin{aligned} x &= \frac{-b \pm \sqrt{b^2 - 4ac}}{2a} \\ y &= \sum_{k=1}^n k \end{aligned}
$$

- [x] Solve it
- [ ] Check it"""
TODOS = [
    {"content": "Find <b>it</b>", "status": "completed"},
    {"content": "Mend", "status": "in_progress"},
    {"content": "Test", "status": "pending"},
]


@tool(read_only=True)
def look_up(name: str) -> str:
    """Fail."""
    raise ToolError(f"There is no {name}.")


async def test_a_reply_is_copied_regenerated_and_edited(page, scripted, workspace):
    scripted.add(call("write_file", file_path="a.txt", content="one"), "Written.", "Again.", REPLY)
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    async with opened(page, Agent.from_config(llm=scripted.llm())):
        await say(page, "Write it.")
        await press(page, "Allow once")
        await press(page, "Regenerate")
        await expect(page.locator("dialog dl")).to_have_text("deletea.txt")
        await screenshots(page, "regenerate-plan")
        assert (workspace / "a.txt").exists()
        await press(page, "Put files back")
        await expect(page.locator(".prose")).to_have_text(["Again."])
        assert not (workspace / "a.txt").exists()

        await press(page, "Edit")
        await page.keyboard.press("Escape")
        await expect(page.get_by_role("button", name="Edit", exact=True)).to_be_focused()
        await page.keyboard.press("Enter")
        await page.get_by_label("Edited text").fill("Solve it.")
        await screenshots(page, "edit")
        await page.get_by_label("Edited text").press("Enter")
        await expect(page.locator(".prose mfrac")).to_be_visible()
        await expect(page.locator(".bubble")).to_have_text(["Solve it."])
        await expect(page.locator(".prose")).to_contain_text("It costs $5 to $10")
        await expect(page.locator(".prose a")).to_have_attribute("href", "https://example.org/roots")
        await press(page, "Copy reply")
        await expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert await page.evaluate("navigator.clipboard.readText()") == REPLY
        await screenshots(page, "maths")
        assert await barriers(page) == []


async def test_to_dos_earlier_messages_and_a_forks_failed_tools(page, scripted, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_MESSAGES", 4)
    lists = [call("todo_write", todos=TODOS[1:]), call("todo_write", todos=TODOS)]
    scripted.add(call("look_up", name="bolt"), *lists, "Working.", "Fine.")
    async with opened(page, Agent(scripted.llm(), [look_up], plugins=["todos"])):
        await say(page, "Go.")
        await expect(page.locator(".assistant").last).to_have_text("Working.")
        await expect(page.locator(".todos[open] .completed")).to_have_text(["Find <b>it</b>"])
        await page.reload()
        await expect(page.locator(".todos[open] .in_progress")).to_have_text(["Mend"])
        await expect(page.locator(".bubble")).to_have_count(0)
        await screenshots(page, "todos")
        await press(page, "Show earlier messages")
        await expect(page.locator(".bubble")).to_have_text(["Go."])
        await expect(page.locator(".tool b")).to_have_text(["look_up", "todo_write", "todo_write"])
        await expect(page.locator(".earlier")).to_have_count(0)

        # Coming back to the tab draws the conversation anew.
        await page.set_viewport_size({"width": 1280, "height": 400})
        await page.locator(".bubble").evaluate("old => { old.id = 'old'; old.scrollIntoView(); }")
        await press(page, "Edit")
        await page.get_by_label("Edited text").fill("Half typed")
        await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        await expect(page.locator("#old")).to_have_count(0)
        await expect(page.get_by_label("Edited text")).to_have_value("Half typed")
        await expect(page.get_by_label("Edited text")).to_be_in_viewport()
        await press(page, "Cancel")

        await say(page, "More.")
        await expect(page.locator(".assistant").last).to_have_text("Fine.")
        await press(page.locator(".user").last, "Fork")
        await press(page, "Show earlier messages")
        await expect(page.locator(".bubble")).to_have_text(["Go."])
        await expect(page.locator(".tool[data-status=error] b")).to_have_text(["look_up"])
        await press(page, "Inspect call")
        await expect(page.locator("#panel")).to_contain_text("before the fork")
        await expect(page.locator("#panel")).to_contain_text("Verified")
