import asyncio
import base64
import threading

from attrs import define
from playwright.async_api import expect

from minimal_agent import Agent, App, tool
from minimal_agent.bus import Event
from minimal_agent.llm import BadRequestError
from minimal_agent.testing import Call, Raw, Reply, call, sse
from minimal_agent.tools import ToolContext
from tests.plugins.frontends.webui.driving import opened, press, say
from tests.plugins.server.serving import serving
from tests.support import add, texts

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@define
class Presented(Event):
    type = "test.present"
    title: str
    markdown: str


@tool(read_only=True)
async def present(title: str, markdown: str, ctx: ToolContext) -> str:
    """Show something."""
    ctx.session.events.emit(Presented(title, markdown))
    return markdown


async def test_a_chat_with_an_image_a_command_a_toggle_and_the_inspector(page, model):
    model.add(Reply("", [Call("add", {"a": 1, "b": 2})], reasoning="Sum them."), "It is **three**.", "Fine.")
    async with opened(page, Agent(model.llm(), [add], plugins=["media", "compaction"])):
        await page.locator("#files").set_input_files(
            {"name": "a.png", "mimeType": "image/png", "buffer": PIXEL}
        )
        await expect(page.locator("#attachments")).to_contain_text("a.png")
        await say(page, "1+2?")
        await expect(page.locator(".prose strong")).to_have_text("three")
        await expect(page.locator(".bubble img")).to_have_js_property("naturalWidth", 1)
        await expect(page.locator(".tool[data-status=ok] .result")).to_have_text("3")
        await expect(page.locator(".reasoning")).to_contain_text("Sum them.")
        await expect(page.locator("#sessions")).to_contain_text("1+2?")
        await expect(page.locator("#status")).to_contain_text("context")

        await press(page, "Inspect")
        await expect(page.locator(".detail .badge.good").first).to_contain_text("Verified")
        await press(page.locator("#panel"), "Diff")
        await expect(page.locator("#panel .added").last).to_have_text("+3")
        await press(page.locator("#panel"), "Bytes")
        assert await page.locator(".tab pre").text_content() == model.bodies[1].decode()
        await page.keyboard.press("Escape")

        await press(page, "Tools")
        async with page.expect_response("**/tools"):
            await page.get_by_role("switch", name="add").uncheck()
        await say(page, "/help")
        await expect(page.locator(".card")).to_contain_text("List the commands.")
        await say(page, "/etc/hosts is a file")
        await expect(page.locator(".assistant").last).to_have_text("Fine.")
        assert "tools" not in model.requests[2]


async def test_an_approval_is_answered_after_the_server_restarts(page, scripted, workspace):
    scripted.add(Reply("Writing.", [Call("write_file", {"file_path": "a.txt", "content": "one\n"})]), "Done.")

    def app():
        return App(agents=Agent.from_config(llm=scripted.llm()))

    async with serving(first := app()) as client:
        await page.goto(f"{client.base_url}/?token={first.token}")
        await say(page, "Write it.")
        await expect(page.locator(".question .added").last).to_have_text("+one")
        await expect(page.locator(".question")).to_contain_text("Always allow: write_file on any file")
        await expect(page.locator(".literal")).not_to_contain_text("Always")
        await page.reload()
        await expect(page.locator(".question")).to_be_visible()
        await expect(page.locator(".prose")).to_have_text(["Writing."])
    await expect(page.locator("#banner")).to_contain_text("Reconnecting")
    async with serving(app(), client.base_url.port):
        await expect(page.locator("#banner")).to_be_hidden()
        await press(page, "Allow once")
        await expect(page.locator(".prose")).to_have_text(["Writing.", "Done."])
        await expect(page.locator(".tool details:not([open]) .written")).to_have_text("one")
        await page.goto("about:blank")
    assert (workspace / "a.txt").read_text() == "one\n"


async def test_a_message_steers_the_turn_and_stop_ends_it(page, scripted):
    go_on = asyncio.Event()

    @tool(read_only=True)
    async def wait() -> str:
        """Wait."""
        await go_on.wait()
        go_on.clear()
        return "waited"

    scripted.add(call("wait"), Reply("Blue, then.", [Call("wait")]))
    async with opened(page, Agent(scripted.llm(), [wait])):
        await say(page, "Paint it.")
        await expect(page.locator(".tool")).to_be_visible()
        await say(page, "Make it blue.")
        await expect(page.locator("#queue li")).to_have_count(1)
        await say(page, "No, red.")
        await expect(page.locator("#queue li")).to_have_count(2)
        await press(page, "Remove")
        await expect(page.locator("#queue li")).to_have_count(1)
        go_on.set()
        await expect(page.locator(".prose")).to_have_text("Blue, then.")
        assert texts(scripted.requests[1].messages)[-2:] == ["waited", "Make it blue."]
        await press(page, "Stop")
        await expect(page.locator(".notice")).to_have_text("Stopped.")
        await expect(page.locator("#stop")).to_be_hidden()


async def test_a_reload_in_mid_stream_loses_and_doubles_nothing(page, model):
    words = [f"w{n}" for n in range(900)]
    gates = {n: threading.Event() for n in (300, 850, 900)}

    def body():
        for n, word in enumerate(words, 1):
            yield sse(
                {
                    "choices": [
                        {"index": 0, "delta": {"content": word + (" " if n % 20 or n > 200 else "\n\n")}}
                    ]
                }
            )
            # It keeps coming while the page reloads.
            gates.get(n, gates[900]).wait(30 if n in gates else 0.002)
        yield sse({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, "[DONE]")

    async def shows(count):
        await expect(page.locator(".prose")).to_contain_text(words[count - 1])
        assert (await page.locator(".prose").inner_text()).split() == words[:count]

    model.add(Raw(body(), headers={"content-type": "text/event-stream"}))
    async with opened(page, Agent(model.llm())):
        await say(page, "Count.")
        await shows(300)
        gates[300].set()
        await page.reload()
        await shows(850)
        gates[850].set()
        await shows(900)
        gates[900].set()
        await expect(page.locator("#stop")).to_be_hidden()
        await shows(900)


async def test_a_rewind_shows_its_plan_and_can_be_undone_or_forked(page, scripted, workspace):
    scripted.add("Hello.", call("write_file", file_path="a.txt", content="one"), "Written.")
    async with opened(page, Agent.from_config(llm=scripted.llm())):
        await say(page, "Hi.")
        await expect(page.locator(".prose")).to_have_text("Hello.")
        await say(page, "Write it.")
        await press(page, "Allow once")
        await expect(page.locator(".prose")).to_have_text(["Hello.", "Written."])
        await press(page.locator(".user").last, "Rewind")
        await expect(page.locator("dialog dl")).to_have_text("deletea.txt")
        assert (workspace / "a.txt").exists()
        await press(page.locator("dialog"), "Rewind")
        await expect(page.locator(".prose")).to_have_text(["Hello."])
        await expect(page.locator("#message")).to_have_value("Write it.")
        assert not (workspace / "a.txt").exists()
        await press(page, "Undo")
        await press(page.locator("dialog"), "Undo")
        await expect(page.locator("#undo")).to_have_text("The rewind is undone.")
        assert (workspace / "a.txt").exists()
        await press(page.locator(".user").last, "Fork")
        await expect(page.locator("#sessions a")).to_have_count(2)
        await expect(page.locator(".prose")).to_have_text(["Hello."])


async def test_hostile_text_stays_text_and_a_card_outlasts_a_reload(page, scripted):
    @tool(needs_permission=True)
    def run(command: str) -> str:
        """Pretend to run a command."""
        return command

    def refuse(request):
        raise BadRequestError(hostile)

    requested = []
    page.on("request", lambda request: requested.append(request.url))
    async with opened(page, Agent(scripted.llm(), [present, run])) as client:
        leak = f"{client.base_url}/leak"
        hostile = (
            f"<img src={leak} onerror=window.ran=1><script>window.ran=1</script>\n\n"
            f"![a]({leak}) [b](javascript:window.ran=1)\n\n|c|\n|-:|\n|d|\n\n```py\nx\n```"
        )
        show = Call("present", {"title": hostile, "markdown": hostile})
        scripted.add(
            Reply(hostile, [show], hostile), call("run", command=f"ls\u202e{' ' * 5000}; echo end"), refuse
        )
        await say(page, hostile)
        await expect(page.locator(".literal mark")).to_have_text(["U+202E", "5,000 blanks"])
        await expect(page.locator(".literal")).to_be_in_viewport(ratio=1)
        await press(page, "Deny")
        for _ in range(2):
            await expect(page.locator(".notice.bad")).to_contain_text("<script>")
            await expect(page.locator(".notice.bad")).not_to_contain_text("BadRequestError")
            await expect(page.locator(".card h3")).to_have_text([hostile])
            await expect(page.locator(".card td")).to_have_text("d")
            await expect(page.locator(".card pre")).to_have_attribute("data-language", "py")
            await press(page, "Inspect")
            await page.locator(".tab").get_by_role("button", name="Show earlier").click()
            await expect(page.locator(".tab")).to_contain_text("<script>")
            assert await page.locator("main img, aside img, body script, [href^=javascript]").count() == 0
            assert await page.evaluate("window.ran") is None
            await press(page.locator("#panel"), "Close")
            await page.reload()
    assert leak not in requested


async def test_sub_agents_form_a_tree_and_a_question_takes_free_text(page, scripted):
    scripted.add(
        call("spawn_agents", agents=[{"task": "Count."}]), "Four.", call("ask_user", question="Why?"), "Ok."
    )
    async with opened(page, Agent.from_config(llm=scripted.llm())):
        await say(page, "Delegate.")
        await page.get_by_label("Your answer").fill("Because.")
        await page.keyboard.press("Enter")
        await expect(page.locator(".prose")).to_have_text(["Ok."])
        assert scripted.requests[-1].messages[-1].text == "Because."
        await page.locator(".tree button", has_text="completed").click()
        await page.get_by_role("treeitem", name="Call 1").last.click()
        await press(page.locator("#panel"), "Reply")
        await expect(page.locator(".tab pre")).to_have_text("Four.")
