"""The main jobs by keyboard alone, with axe looking at each state on the way, some light and some dark."""

import re

import pytest
from playwright.async_api import expect

from minimal_agent import Agent
from minimal_agent.testing import Call, Reply, call
from tests.plugins.frontends.webui.driving import opened
from tests.plugins.frontends.webui.looking import PHONE, barriers, screenshots

ANSWER = """I added `greet` to **hello.py**:

```python
def greet(name):
    return f"Hello, {name}!"  # No trailing newline.
```

| Input | Output |
|---|---|
| `"world"` | Hello, world! |

- [x] Write the function
- [ ] Test it, as in https://example.com/testing
"""
CODE = 'def greet(name):\n    return f"Hello, {name}!"\n'


async def reach(page, target, key="Tab"):
    """Presses `key` until `target` has the focus."""
    await expect(target).to_be_enabled()
    for _ in range(80):
        if await target.evaluate("(element) => element === document.activeElement"):
            return
        await page.keyboard.press(key)
    raise AssertionError(f"{key} never reaches {target}")


async def use(page, target, key="Tab"):
    await reach(page, target, key)
    await page.keyboard.press("Enter")


async def enter(page, text):
    await page.keyboard.insert_text(text)
    await page.keyboard.press("Enter")


@pytest.mark.timeout(300)
async def test_the_main_jobs_need_no_mouse_and_axe_finds_nothing_serious(page, scripted, workspace):
    found = {}

    async def check(state, scheme="light"):
        await screenshots(page, state)
        await page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        if problems := await barriers(page):
            found[f"{state}, {scheme}"] = problems

    def button(name, within="body"):
        return page.locator(within).get_by_role("button", name=re.compile(f"^{name}")).last

    write = Call("write_file", {"file_path": "hello.py", "content": CODE})
    scripted.add(Reply("I will write it.", [write]), call("ask_user", question="Add a **test**?"), ANSWER)
    box = page.locator("#message")
    async with opened(page, Agent.from_config(llm=scripted.llm())):
        await expect(box).to_be_focused()
        await page.keyboard.press("/")
        await expect(page.locator("#commands")).to_be_visible()
        await check("commands")
        await page.keyboard.press("Backspace")
        await enter(page, "Write a function that greets someone.")

        await expect(button("Allow once")).to_be_enabled()
        await check("approval", "dark")
        await use(page, button("Allow once"), "Shift+Tab")
        await expect(page.locator(".question")).to_contain_text("Add a")
        await reach(page, box)
        await enter(page, "Not yet.")
        await expect(page.locator(".prose table")).to_be_visible()
        await expect(page.locator("#stop")).to_be_hidden()
        await use(page, page.locator(".tool summary").first, "Shift+Tab")
        await check("reply")

        await use(page, button("Rewind", "#log"), "Shift+Tab")
        await expect(page.locator("dialog")).to_contain_text("hello.py")
        await check("rewind", "dark")
        await page.keyboard.press("Escape")
        await expect(button("Rewind", "#log")).to_be_focused()

        await use(page, page.locator("#open-inspector"), "Shift+Tab")
        await expect(page.locator("#panel")).to_contain_text("write_file")
        await check("trace")
        await check("trace", "dark")
        await page.keyboard.press("Escape")
        await expect(page.locator("#open-inspector")).to_be_focused()

        await use(page, page.locator("#open-tools"), "Shift+Tab")
        await reach(page, switch := page.get_by_role("switch").first)
        await page.keyboard.press("Space")
        await expect(switch).not_to_be_checked()
        await check("tools")
        await page.keyboard.press("Escape")

        await page.set_viewport_size(PHONE)
        assert await page.evaluate("document.querySelector('main').scrollWidth") == PHONE["width"]
        await use(page, page.locator("#menu"), "Shift+Tab")
        await use(page, page.locator("#sessions [aria-haspopup]"))
        await expect(page.get_by_role("menuitem").first).to_be_focused()
        await check("sessions")
        await use(page, page.get_by_role("menuitem", name="Rename"), "ArrowDown")
        await enter(page, "Greeting")
        await expect(page.locator("#sessions a")).to_contain_text("Greeting")
    assert (workspace / "hello.py").read_text() == CODE
    assert found == {}
