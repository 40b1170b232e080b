"""The live trace: its stream of rows, and its tree in a browser."""

import asyncio
import json
from contextlib import asynccontextmanager

from playwright.async_api import expect

from minimal_agent import Agent, App, Message, Role, tool
from minimal_agent.llm import ToolCall
from minimal_agent.testing import Raw, call, sse
from minimal_agent.tools import ToolContext, dispatch
from minimal_agent_plugins.frontends.webui.trace.routes import PAGE_ROWS
from tests.plugins.frontends.webui.driving import opened, press, say
from tests.plugins.frontends.webui.looking import PHONE, barriers, screenshots
from tests.plugins.server.serving import chat, events, new_session, serving
from tests.support import add

USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 750}}


def cached(text="", **calls):
    """A reply for which three quarters of the input came from the cache."""
    tool_calls = [
        {
            "index": n,
            "id": name,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for n, (name, given) in enumerate(calls.items())
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}

    def answer(request):
        if not request.get("stream"):
            return Raw(json.dumps({"choices": [choice | {"message": message}], "usage": USAGE}).encode())
        body = sse({"choices": [choice | {"delta": message}], "usage": USAGE}, "[DONE]")
        return Raw(body, headers={"content-type": "text/event-stream"})

    return answer


@tool(read_only=True)
async def script(about: str, ctx: ToolContext) -> str:
    """Call another tool."""
    result, _ = await dispatch(
        ToolCall(id="inner", name="add", arguments={"a": 20, "b": 22}), {"add": add}, ctx
    )
    return result.text


class Followed:
    """The rows as the page holds them."""

    def __init__(self, response):
        self._events, self.rows, self.pages = events(response), {}, []

    async def read(self):
        async for _, _, page in self._events:
            self.pages.append(page)
            self.rows |= {row["key"]: row for row in page["rows"]}
            if not page["more"]:
                break
        return self.outline()

    def outline(self, parent=None, depth=0):
        lines = []
        for row in self.rows.values():
            if row["parent"] == parent:
                lines.append("  " * depth + " ".join([row["name"], row["status"], *row.get("labels", ())]))
                lines += self.outline(row["key"], depth + 1)
        return lines


@asynccontextmanager
async def following(client, session):
    async with client.stream("GET", f"{session.replace('/api/', '/ui/')}/trace") as response:
        yield Followed(response)


async def test_rows_nest_and_add_up_and_say_what_went_wrong(model):
    model.add(
        Raw(b"Slow down.", status=429, headers={"retry-after": "0"}),
        cached(script={"about": "a sum"}, missing={}),
        cached(spawn_agents={"agents": [{"task": "Count."}]}),
        cached("Four."),
        cached("Done."),
        Raw(b"No.", status=400),
    )
    agent = Agent(model.llm(), [script], plugins=["standard"])
    async with serving(App(agents=agent)) as client:
        session = await new_session(client)
        await chat(client, session, "Work.")
        await chat(client, session, "Again.")
        async with following(client, session) as trace:
            assert await trace.read() == [
                "Run 1 completed",
                "  Call 1 ok 1 retry",
                "    script ok",
                "      add ok",
                "    missing unknown_tool",
                "  Call 2 ok",
                "    spawn_agents ok",
                "      Sub-agent completed",
                "        Call 1 ok",
                "  Call 3 ok",
                "Run 2 error",
                "  Call 1 failed",
            ]
            named = {row["name"]: row for row in trace.rows.values()}
            assert [named[name]["about"] for name in ("Run 1", "script", "Sub-agent")] == [
                "Work.",
                "a sum",
                "Count.",
            ]
            assert named["add"]["about"] == "a: 20, b: 22"
            for totals in (trace.pages[-1]["totals"], named["Run 1"]["totals"]):
                assert (totals["input"], totals["cached"], totals["tools"]) == (4000, 3000, 4)
            assert named["Sub-agent"]["totals"]["input"] == 1000
            assert (
                named["Run 1"]["start"]
                <= named["add"]["start"]
                <= named["add"]["end"]
                <= named["Run 1"]["end"]
            )

            await client.post(f"{session}/rewind", json={"to_run": 2, "files": False})
            assert (await trace.read())[-2] == "Run 2 error Rewound"
            assert [row["name"] for row in trace.pages[-1]["rows"]] == ["Run 2"]
            await client.post(f"{session}/rewind", json={"branch": 1, "files": False})
            assert (await trace.read())[-2] == "Run 2 error"


async def test_a_summary_a_tools_own_call_and_a_second_try_are_named(scripted):
    llm = scripted.llm()

    @tool(read_only=True)
    async def consult() -> str:
        """Ask a model."""
        return (await llm.generate([Message(role=Role.USER, content="Well?")])).text

    scripted.add(call("consult"), "Yes.", "word " * 3000, "more " * 3000, "A summary.", "Fine.", "Again.")
    async with serving(App(agents=Agent(llm, [consult], plugins=["compaction"]))) as client:
        session = await new_session(client)
        await chat(client, session, "One.")
        await chat(client, session, "Two.")
        await client.post(f"{session}/commands", json={"line": "/compact"})
        await chat(client, session, "Three.")
        async with following(client, session) as trace:
            outline = await trace.read()
            [*_, last] = (await client.get(f"{session}/calls")).json()["calls"]
            tries = f"{session.replace('/api/', '/ui/')}/calls/{last['call_id']}/tries"
            assert (await client.post(tries, json={})).status_code == 201
        async with following(client, session) as trace:
            assert (await trace.read())[-2:] == ["Tried again completed", "  Side call ok"]
            [tried] = [row for row in trace.rows.values() if row["name"] == "Tried again"]
            assert tried["about"] == "Call 1 of Run 4"  # the compaction was a run
    assert outline[2:4] == ["    consult ok", "      Side call ok"]
    assert "Compaction ok" in [line.strip() for line in outline]


async def test_a_run_that_a_crash_cut_short_is_interrupted_despite_a_damaged_line(scripted):
    scripted.add(call("add", a=1, b=2), "Three.")
    async with serving(app := App(agents=Agent(scripted.llm(), [add]))) as client:
        session = await new_session(client)
        await chat(client, session, "Add.")
        [live] = app.state.host.sessions
        await live.session.flush()
        path = live.session.session_dir / "events.jsonl"
        kept = path.read_text().partition('"tool.end"')[0]
        path.write_text(kept + "\n")
        async with following(client, session) as trace:
            assert await trace.read() == ["Run 1 interrupted", "  Call 1 ok", "    add interrupted"]


async def test_a_link_opens_its_call_in_a_long_run_that_comes_in_pages(page, scripted):
    steps = 300
    scripted.add(*(call("add", a=n, b=1) for n in range(steps - 1)), "Done.")
    async with opened(page, Agent(scripted.llm(), [add], max_turns=steps)) as client:
        session = await new_session(client)
        await chat(client, session, "Count.")
        async with following(client, session) as trace:
            await trace.read()
        assert [len(each["rows"]) for each in trace.pages] == [PAGE_ROWS, 2 * steps - PAGE_ROWS]
        assert len(json.dumps(trace.pages)) < 1000 * steps
        [wanted] = [row["target"]["callId"] for row in trace.rows.values() if row["name"] == "Call 150"]
        await page.goto(f"{client.base_url}/#{session.rpartition('/')[2]}/trace?call={wanted}")
        chosen, heading = page.get_by_role("treeitem", selected=True), page.locator(".trace-heading h3")
        await expect(chosen).to_contain_text("Call 150")
        await expect(chosen).to_be_in_viewport(ratio=1)
        await expect(heading).to_have_text("Call 150")
        assert await page.get_by_role("treeitem").count() < 60
        await page.keyboard.press("End")
        await expect(heading).to_have_text("Call 300")
        await page.keyboard.press("ArrowUp")
        await expect(heading).to_have_text("add")
        await page.reload()
        await expect(heading).to_have_text("add")
        await expect(chosen).to_be_in_viewport(ratio=1)
        await expect(page.locator(".trace-chosen")).to_contain_text("298")
        await screenshots(page, "trace-long")
        await page.keyboard.press("Escape")
        await page.wait_for_url(lambda url: "/trace" not in url)


async def test_the_trace_follows_a_sub_agent_live_and_works_by_keyboard_and_on_a_phone(page, model):
    go_on = asyncio.Event()

    @tool(read_only=True)
    async def wait() -> str:
        """Wait."""
        await go_on.wait()
        return '{"waited": 12345678901234567890}'

    model.add(
        cached(script={"about": "<b>a sum</b>"}, missing={}),
        cached(spawn_agents={"agents": [{"task": "Count the files."}]}),
        cached(wait={}),
        cached("Four."),
        cached("Done."),
    )
    async with opened(page, Agent(model.llm(), [script, wait], plugins=["standard"])):
        await say(page, "Work it out.")
        await page.locator("#open-inspector").click()
        rows, heading = page.get_by_role("treeitem"), page.locator(".trace-heading h3")
        await expect(rows.filter(has_text="wait")).to_contain_text("Running")
        await expect(rows.filter(has_text="a sum")).to_contain_text("<b>a sum</b>")
        await rows.filter(has_text="Sub-agent").click()
        await expect(heading).to_have_text("Sub-agentRunning")
        await screenshots(page, "trace-live")
        go_on.set()
        await expect(heading).to_have_text("Sub-agent")
        await expect(rows).to_have_count(12)
        await expect(page.locator(".trace-totals")).to_contain_text("Input5,000")
        await expect(page.locator(".trace-totals")).to_contain_text("Cached75%")

        await page.get_by_role("tree").press("ArrowLeft")
        await expect(rows).to_have_count(9)
        for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
            await page.keyboard.press(key)
        await expect(heading).to_have_text("wait")
        await expect(page.locator(".trace-chosen")).to_contain_text("waited")
        assert await page.locator(".detail pre").text_content() == '{\n  "waited": 12345678901234567890\n}'
        assert await barriers(page) == []

        await page.get_by_label("Failures").check()
        await expect(rows.locator("b")).to_have_text(["Run 1", "Call 1", "missing"])
        await page.get_by_label("Failures").uncheck()
        await rows.filter(has_text="Call 3").click()
        await expect(page.locator(".trace-chosen")).to_contain_text("Verified")
        await screenshots(page, "trace-call")
        await page.get_by_label("Find in the trace").fill("add")
        await expect(rows.locator("b")).to_have_text(["Run 1", "Call 1", "script", "add"])
        await page.get_by_label("Find in the trace").fill("wait 1234567")
        await expect(rows.locator("b")).to_have_text(
            ["Run 1", "Call 2", "spawn_agents", "Sub-agent", "Call 1", "wait"]
        )
        await page.get_by_label("Find in the trace").clear()

        await page.set_viewport_size(PHONE)
        await press(page, "Back to the trace")
        await expect(page.get_by_role("tree")).to_be_focused()
        await screenshots(page, "trace-list")
        await rows.filter(has_text="add").click()
        await expect(page.locator(".trace-chosen")).to_be_focused()
        await expect(page.locator(".trace-chosen")).to_contain_text("42")
