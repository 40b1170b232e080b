"""The message box: files, answers and slash commands."""

from playwright.async_api import expect

from minimal_agent import Agent, tool
from minimal_agent.testing import call
from minimal_agent_plugins._shared.attached import attached_files, typed_text
from tests.plugins.frontends.webui.driving import opened, press, say
from tests.plugins.frontends.webui.looking import barriers, screenshots

TABLE = "name;city\nJosé;<b>Köln</b>\n"
HAND_OVER = """([type, name]) => {
    const files = new DataTransfer();
    files.items.add(new File(["print(1)"], name));
    const options = { bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files };
    const event = type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options);
    document.getElementById("message").dispatchEvent(event);
}"""


async def choose(page, files):
    chosen = [{"name": name, "mimeType": "application/vnd.ms-excel", "buffer": files[name]} for name in files]
    await page.locator("#files").set_input_files(chosen)


async def test_text_files_are_attached_as_they_were_saved_and_fit_a_small_phone(page, scripted):
    scripted.add("```\nprint(1)\n```", "Read.")
    chips = page.locator("#attachments .attached")
    async with opened(page, Agent(scripted.llm())):
        await say(page, "Code, please.")
        await expect(page.locator(".prose")).to_have_count(1)
        saved = TABLE.replace("\n", "\r\n")
        refused = {"book.xlsx": b"PK\x03\x04\0\0", "long.log": b"a" * 2_000_000, "empty.txt": b""}
        await choose(page, refused | {f"{each}.csv": saved.encode(each) for each in ("utf-8-sig", "utf-16")})
        for why in ("book.xlsx is not text", "long.log is over the limit", "empty.txt is empty"):
            await expect(page.locator("#toast")).to_contain_text(why)
        await choose(page, {"excel.csv": saved.encode("cp1250")})
        await expect(page.locator("dialog pre")).to_have_text("José;<b>Köln</b>")
        await screenshots(page, "composer-encoding")
        await page.get_by_label("Encoding").select_option("windows-1251")
        await expect(page.locator("dialog pre")).not_to_contain_text("José")
        await page.get_by_label("Encoding").select_option("windows-1250")
        await press(page.locator("dialog"), "Attach")
        await expect(chips).to_have_count(3)
        for count, way in enumerate(["paste", "drop"], 4):
            await page.evaluate(HAND_OVER, [way, f"{way}.py"])
            await expect(chips).to_have_count(count)
        await choose(page, {f"a rather long name for file {n}.txt": b"text" for n in range(6)})
        await expect(page.locator("#toast")).to_contain_text("file 5.txt does not fit")
        await page.locator("#message").fill("Compare.\n" * 20)
        await screenshots(page, "composer-files")

        size = page.viewport_size
        await page.set_viewport_size({"width": 360, "height": 400})
        await page.get_by_role("button", name="Copy code").click(trial=True)
        await expect(page.locator("#send")).to_be_in_viewport(ratio=1)
        await press(page, "Send")
        await expect(page.locator(".prose").last).to_have_text("Read.")
        await page.set_viewport_size(size)
        await page.reload()
        await expect(page.locator(".bubble summary")).to_have_count(10)
        assert "José" not in await page.locator(".bubble").last.inner_text()
        await page.locator(".bubble summary").first.click()
        await expect(page.locator(".bubble pre").first).to_have_text(TABLE)
        await screenshots(page, "composer-sent")
    files = attached_files(scripted.requests[1].messages[-1])
    assert [each["start"] for each in files[:5]] == [TABLE] * 3 + ["print(1)"] * 2


async def test_approvals_take_a_reason_and_the_box_answers_a_question(page, scripted):
    @tool(needs_permission=True)
    def pay(amount: int) -> str:
        """Pay."""
        return "Paid."

    scripted.add(call("pay", amount=9), call("pay", amount=5))
    scripted.add(call("ask_user", question="Which **folder**?", choices=["Here"]), "Done.")
    box, reason = page.locator("#message"), page.get_by_label("A reason, or what to do instead")
    async with opened(page, Agent(scripted.llm(), [pay], plugins=["ask_user"])):
        await say(page, "Pay.")
        await reason.fill("Too much.")
        await screenshots(page, "composer-approval")
        await page.keyboard.press("Enter")
        await expect(page.locator(".question")).to_contain_text("5")
        await expect(box).to_be_focused()
        await reason.fill("Only today.")
        await expect(page.get_by_role("button", name="Allow once")).to_be_enabled()
        await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")
        await expect(page.locator(".question strong")).to_have_text("folder")
        await expect(box).to_be_focused()
        await choose(page, {"a.csv": TABLE.encode()})
        await expect(page.locator("#attachments")).to_contain_text("a.csv")
        await screenshots(page, "composer-question")
        assert await barriers(page) == []
        await say(page, "/tmp")
        await expect(page.locator("#log .prose").last).to_have_text("Done.")
    denied, allowed, answered = (each.messages for each in scripted.requests[1:])
    assert "refused this pay call. The user said: Too much." in denied[-1].text
    assert "approved this call. The user said: Only today." in allowed[-1].text
    assert answered[-2].text == "/tmp" and attached_files(answered[-1])[0]["start"] == TABLE


async def test_slash_commands_work_and_leave_no_empty_session(page, scripted, workspace):
    scripted.add("I see.", call("write_file", file_path="a.txt", content="one"), "Written.")
    agents = {name: Agent.from_config(llm=scripted.llm()) for name in ("coder", "reviewer")}
    card = page.locator("#log .card").last
    async with opened(page, agents) as client:

        async def sessions():
            return [each["agent"] for each in (await client.get("/api/sessions")).json()["sessions"]]

        await page.locator("#message").fill("/")
        await expect(page.locator("#commands")).to_contain_text("/compact")
        await screenshots(page, "composer-commands")
        assert await sessions() == []
        async with page.expect_response(lambda response: response.request.method == "DELETE"):
            await say(page, "/new reviewer")
        assert await sessions() == ["reviewer"]
        await expect(page.get_by_role("button", name="Agent: reviewer")).to_be_visible()
        await say(page, "/tmp is full")
        await expect(page.locator(".assistant .prose")).to_have_text(["I see."])
        assert typed_text(scripted.requests[0].messages[-1]) == "/tmp is full"
        await say(page, "/hlep")
        await expect(page.locator("#toast")).to_contain_text("no command /hlep")
        await expect(page.locator("#message")).to_have_value("/hlep")

        await say(page, "/mode auto")
        await expect(card).to_contain_text("/mode auto")
        await say(page, "Write it.")
        await expect(page.locator(".assistant .prose").last).to_have_text("Written.")
        await say(page, "/diff")
        await expect(card).to_contain_text("+one")
        await say(page, "/undo")
        await expect(card).to_contain_text("/undo yes")
        await screenshots(page, "composer-replies")
        await say(page, "/undo yes")
        await expect(page.locator(".assistant .prose")).to_have_text(["I see."])
        await expect(card).to_contain_text("Done.")
        assert not (workspace / "a.txt").exists()

        scripted.add("Long. " * 500, "A summary.")
        await say(page, "Go on.")
        await expect(page.locator(".assistant .prose")).to_have_count(2)
        await say(page, "/compact keep the paths")
        await expect(card).to_contain_text("/compact keep the paths")
        assert "keep the paths" in scripted.requests[-1].messages[-1].text
        await say(page, "/clear")
        await expect(page.locator("#welcome")).to_be_visible()
        assert await sessions() == ["reviewer"] * 2


async def test_help_and_tools_on_the_welcome_screen_leave_no_session(page, scripted):
    @tool
    def tidy() -> str:
        """Tidy up."""

    agent = Agent(scripted.llm(), [tidy])
    async with opened(page, agent):
        await say(page, "/help")
        await expect(page.locator(".card")).to_contain_text("List the commands.")
        await press(page, "Tools")
        switch = page.get_by_role("switch", name="tidy")
        await expect(switch).to_be_checked()
        assert await agent.list_sessions() == []
        async with page.expect_response("**/tools") as changed:
            await switch.uncheck()
        assert (await changed.value).ok and len(await agent.list_sessions()) == 1
