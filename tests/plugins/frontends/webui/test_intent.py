"""The page does what the person meant, to what they were shown."""

from playwright.async_api import expect

from minimal_agent import Agent, tool
from minimal_agent.testing import Call, Reply, call
from tests.plugins.frontends.webui.driving import opened, press, say
from tests.plugins.frontends.webui.test_browser import PIXEL


async def centre_when_ready(page, name):
    button = page.get_by_role("button", name=name, exact=True).last
    await expect(button).to_be_enabled()
    box = await button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def test_a_second_click_does_not_answer_the_question_that_comes_next(page, scripted):
    ran = []

    @tool(needs_permission=True)
    def run(command: str) -> str:
        """Pretend to run a command."""
        ran.append(command)
        return "ok"

    scripted.add(Reply("", [Call("run", {"command": each}) for each in ("write", "rm")]), "Done.")
    async with opened(page, Agent(scripted.llm(), [run])):
        await say(page, "Go.")
        await expect(page.locator(".question")).to_contain_text("write")
        # A click or key in the instant that the next question appears, whatever this machine's load.
        await page.evaluate("""() => new MutationObserver(
            () => document.querySelector(".question button")?.click())
            .observe(document.getElementById("questions"), { childList: true })""")
        await page.mouse.click(*await centre_when_ready(page, "Allow once"))
        await expect(page.locator(".question")).to_contain_text('"rm"')
        # The second half of a slow double click.
        await page.mouse.move(*await centre_when_ready(page, "Allow once"))
        await page.mouse.down(click_count=2)
        await page.mouse.up(click_count=2)
        await press(page, "Deny")
        await expect(page.locator(".prose")).to_have_text(["Done."])
    assert ran == ["write"]


async def written(page):
    await say(page, "Write it.")
    await press(page, "Allow once")
    await expect(page.locator(".prose")).to_have_text(["Written."])
    await press(page.locator(".user").last, "Rewind")
    await expect(page.locator("dialog dl")).to_have_text("deletea.txt")


async def test_a_file_made_while_the_rewind_dialog_is_open_is_listed_first(page, scripted, workspace):
    scripted.add(call("write_file", file_path="a.txt", content="one"), "Written.")
    async with opened(page, Agent.from_config(llm=scripted.llm())):
        await written(page)
        (workspace / "mine.txt").write_text("typed meanwhile")
        async with page.expect_response("**/rewind"):
            await press(page.locator("dialog"), "Rewind")
        assert (workspace / "mine.txt").exists() and (workspace / "a.txt").exists()
        await expect(page.locator("dialog dd")).to_have_text(["a.txt", "mine.txt"])
        await expect(page.locator("dialog .bad")).to_contain_text("Nothing was changed")
        await press(page.locator("dialog"), "Rewind")
        await expect(page.locator("#undo")).to_contain_text("Rewound.")
        assert not (workspace / "a.txt").exists()


async def test_the_undo_of_a_rewind_of_the_conversation_leaves_the_files(page, scripted, workspace):
    scripted.add(call("write_file", file_path="a.txt", content="one"), "Written.")
    async with opened(page, Agent.from_config(llm=scripted.llm())):
        await written(page)
        await page.get_by_label("Files").uncheck()
        await expect(page.locator("dialog")).to_contain_text("No file changes.")
        await press(page.locator("dialog"), "Rewind")
        await expect(page.locator("#undo")).to_contain_text("Rewound.")
        (workspace / "a.txt").write_text("mine")
        await press(page, "Undo")
        await press(page.locator("dialog"), "Undo")
        await expect(page.locator("#undo")).to_have_text("The rewind is undone.")
        await expect(page.locator(".prose")).to_have_text(["Written."])
        assert (workspace / "a.txt").read_text() == "mine"


async def test_an_attachment_stays_with_its_draft(page, scripted):
    scripted.add("One.", "Two.", "Three.")
    async with opened(page, Agent(scripted.llm(), plugins=["media"])):
        await say(page, "First.")
        await expect(page.locator(".prose")).to_have_text(["One."])
        await page.locator("#files").set_input_files(
            {"name": "a.png", "mimeType": "image/png", "buffer": PIXEL}
        )
        await expect(page.locator("#attachments")).to_contain_text("a.png")
        await page.get_by_role("link", name="New session").first.click()
        await expect(page.locator(".prose")).to_have_count(0)
        await say(page, "Second.")
        await expect(page.locator(".prose")).to_have_text(["Two."])
        assert scripted.requests[-1].messages[-1].content == "Second."
        await page.get_by_role("link", name="First.").click()
        await expect(page.locator("#attachments")).to_contain_text("a.png")
        await say(page, "Look.")
        await expect(page.locator(".prose")).to_have_text(["One.", "Three."])
        assert scripted.requests[-1].messages[-1].content[-1].type == "image_url"


async def test_the_inspector_shows_no_reasoning_that_was_not_sent(page, model):
    model.add(Reply("One.", reasoning="A private thought."), "Two.")
    async with opened(page, Agent(model.llm())):
        await say(page, "First.")
        await expect(page.locator(".prose")).to_have_text(["One."])
        await say(page, "Second.")
        await expect(page.locator(".prose")).to_have_text(["One.", "Two."])
        await press(page, "Inspect")
        for tab in ("Input", "Diff", "Bytes"):
            await press(page.locator("#panel"), tab)
            await expect(page.locator(".tab")).to_contain_text("One.")
            assert "private" not in await page.locator(".tab").text_content()
