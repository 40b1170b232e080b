"""Failures, silence, stopping and restarts, as the page shows them."""

import re
import threading

import pytest
from playwright.async_api import expect

from minimal_agent import Agent, App, tool
from minimal_agent.testing import Raw, Reply, call, sse
from tests.plugins.compaction.recovery.test_recovery import WIDE, images, rejection
from tests.plugins.frontends.webui.driving import opened, press, say
from tests.plugins.models.anthropic import server as anthropic
from tests.plugins.models.responses import server as responses
from tests.plugins.server.serving import serving


def hanging(text, over):
    def body():
        yield sse({"choices": [{"index": 0, "delta": {"content": text}}]})
        over.wait(60)

    return Raw(body(), headers={"content-type": "text/event-stream"})


@pytest.fixture
def over():
    yield (event := threading.Event())
    event.set()


async def test_a_turn_is_retried_across_a_restart_a_refused_image_and_a_failure(page, model):
    paid = []
    pay = tool(name="pay", needs_permission=True)(lambda: paid.append(1))
    too_wide = rejection("At least one of the image dimensions exceed max allowed size: 8000 pixels")
    model.add(too_wide, call("pay"), rejection("The key is wrong.", 401), Reply(""), "Paid.")
    activity, banner = page.locator("#activity"), page.locator("#banner")

    def app():
        return App(agents=Agent(model.llm(max_retries=0), [pay], plugins=["media"]))

    async with serving(first := app()) as client:
        await page.goto(f"{client.base_url}/?token={first.token}")
        await page.locator("#files").set_input_files(
            {"name": "a.png", "mimeType": "image/png", "buffer": WIDE}
        )
        await expect(page.locator("#attachments")).to_contain_text("a.png")
        await say(page, "Pay this.")
        await expect(page.locator(".notice")).to_contain_text("1 image(s) converted or made smaller")
        await expect(page.locator(".question")).to_be_visible()
    await expect(banner).to_contain_text("Reconnecting")
    async with serving(app(), client.base_url.port):
        await expect(banner).to_be_hidden()
        await expect(page.locator(".tool .state")).to_have_text(re.compile("waiting", re.I))
        await press(page, "Allow once")
        await expect(page.locator(".notice").last).to_contain_text("The key is wrong.")
        await page.reload()
        await press(activity, "Retry")
        await expect(page.locator(".notice").last).to_contain_text("reply was empty")
        await activity.get_by_role("button", name="Retry").press("Enter")
        await expect(page.locator(".prose")).to_have_text(["Paid."])
        await expect(activity).to_be_empty()
        await expect(page.locator("#message")).to_be_focused()
        await expect(page.locator(".notice")).to_have_count(1)
        await expect(page.locator(".bubble")).to_have_count(1)
        await page.goto("about:blank")
    assert paid == [1]
    assert model.requests[-1] == model.requests[-3] and len(images(model.requests[-1])) == 1


async def test_a_countdown_a_silence_and_a_stop(page, model, over):
    busy = Raw(b'{"error": {"message": "Slow down."}}', 429, {"retry-after": "50"})
    model.add(busy, hanging("Half a", over), hanging("Another half", over))
    activity = page.locator("#activity")

    async def seconds(pattern):
        await expect(activity).to_contain_text(re.compile(pattern))
        return int(re.search(pattern, await activity.text_content())[1])

    await page.clock.install()
    async with opened(page, Agent(model.llm())):
        await say(page, "One.")
        await expect(activity).to_contain_text("Slow down.")
        await page.reload()
        left = await seconds(r"Trying again in (\d+) s")
        await page.clock.fast_forward(5_000)
        assert await seconds(r"Trying again in (\d+) s") <= left - 5
        await press(page, "Stop")
        await expect(page.locator(".notice")).to_have_text("Stopped.")

        await say(page, "Two.")
        await expect(page.locator(".prose")).to_have_text("Half a")
        await page.reload()
        await expect(page.locator(".prose")).to_have_text("Half a")
        await page.clock.fast_forward(120_000)
        await expect(activity).to_contain_text("The model has been silent for 2 min")
        await press(activity, "Retry")
        await expect(page.locator(".prose")).to_have_text("Another half")
        assert model.requests[2] == model.requests[1]
        await press(page, "Stop")
        for _ in range(2):
            await expect(page.locator("#log :is(.prose, .notice)")).to_have_text(
                ["Stopped.", "Another half", "Stopped."]
            )
            await page.reload()


async def test_the_status_line_has_the_cached_tokens_of_each_format(page):
    with anthropic.messages_server() as messages, responses.responses_server() as typed:
        messages.reply = anthropic.REPLY | {"content": anthropic.CONTENT[:3], "stop_reason": "end_turn"}
        typed.reply = responses.REPLY | {"output": responses.OUTPUT[:2]}
        for llm in (
            messages.llm("claude-sonnet-4-6", backend="anthropic", api_key="the-key"),
            typed.llm(settings={"api": "responses"}),
        ):
            async with opened(page, Agent(llm)):
                await say(page, "Hello.")
                await expect(page.locator(".prose")).to_contain_text("Café")
                await expect(page.locator("#status")).to_contain_text("60% cached")
