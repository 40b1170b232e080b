"""A call's and a tool's detail, trying a call again, exports and cases."""

import io
import json
import zipfile
from base64 import b64decode, b64encode
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import yaml
from playwright.async_api import expect

from minimal_agent import Agent, App, Context, Message, tool
from minimal_agent.audit import CallReader, Source, verify_session
from minimal_agent.testing import ModelServer, Raw, call
from minimal_agent_plugins.replay.api import assert_replays
from tests.benchmarks import routes
from tests.plugins.server.serving import chat, new_session, serving
from tests.plugins.server.test_owners import PNG, by_header

from .driving import opened, press, say
from .looking import barriers, screenshots


def paying_agent(scripted, workspace, paid, **options):
    @tool
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return f"<b>paid {amount}</b>"

    scripted.add(call("pay", amount=5), "Paid.")
    return Agent(scripted.llm(), [pay], prompt="Be brief.", workspace_root=workspace, **options)


@asynccontextmanager
async def after_a_run(scripted, workspace, user=None, **options):
    paid = []
    app = App(agents=paying_agent(scripted, workspace, paid, **options), auth=by_header)
    async with serving(app) as client:
        client.headers.update({"user": user} if user else {})
        api = await new_session(client)
        await chat(client, api, "Pay five")
        ui = api.replace("/api/", "/ui/")

        async def get(path, **query):
            return (await client.get(path, params=query)).raise_for_status().json()

        calls = (await get(f"{api}/calls"))["calls"]
        first, second = (f"{ui}/calls/{each['call_id']}" for each in calls)
        [live] = app.state.host.sessions
        yield SimpleNamespace(**locals())


async def test_a_call_opens_at_what_is_new_and_a_tool_has_its_arguments_and_result(scripted, workspace):
    async with after_a_run(scripted, workspace) as it:
        shown = await it.get(it.second)
        assert [(each["role"], each["new"]) for each in shown["messages"]] == [
            ("assistant", True),
            ("tool", True),
        ]
        assert shown["verified"] and shown["reply"]["text"] == "Paid." and shown["start"] > 0
        assert not (await it.get(it.second, start=0))["messages"][0]["new"]
        assert "+&lt;b&gt;paid 5" in (await it.get(f"{it.second}/diff"))["html"]
        asked = {"id": shown["messages"][0]["calls"][0]["id"], "call_id": it.calls[0]["call_id"]}
        found = (await it.get(f"{it.ui}/tool-call", **asked))["tool"]
        assert (found["arguments"], found["result"]) == ({"amount": 5}, "<b>paid 5</b>")
        hits = (await it.get(f"{it.ui}/trace/search", words="AMOUNT <b>paid absent"))["found"]
        assert [(each["callId"], each["toolCallId"], each["words"]) for each in hits] == [
            (asked["call_id"], asked["id"], [word]) for word in ("amount", "<b>paid")
        ]
        assert (await it.client.get(f"{it.ui}/calls/r-0:c1")).status_code == 404


async def test_a_try_is_one_recorded_call_that_runs_no_tool_and_leaves_the_conversation(scripted, workspace):
    async with after_a_run(scripted, workspace, "alice", options={"temperature": 0.25}) as it:
        before, spent = await it.get(f"{it.api}/messages"), it.live.session.usage.total_tokens
        scripted.add(call("pay", amount=9), "Still here.")
        changes = {"model": "other", "system": "Be bold.", "message": "Pay nine", "results": ["declined"]}
        assert (await it.get(f"{it.second}/tries"))["results"] == [{"name": "pay", "text": "<b>paid 5</b>"}]
        assert (
            "0 tool result(s)" in (await it.client.post(f"{it.first}/tries", json=changes)).json()["detail"]
        )
        (await it.client.post(f"{it.second}/tries", json=changes)).raise_for_status()
        _, original, again = scripted.requests
        replaced = {
            original.messages[0].text: "Be bold.",
            "Pay five": "Pay nine",
            "<b>paid 5</b>": "declined",
        }
        assert [each.text for each in again.messages] == [
            replaced.get(each.text, each.text) for each in original.messages
        ]
        assert list(again.tools) == list(original.tools) and again.options["temperature"] == 0.25
        [made] = (await it.get(f"{it.second}/tries"))["tries"]
        assert (made["model"], made["changed"]) == ("other", ["system", "message", "results"])
        assert made["reply"]["calls"][0]["arguments"] == {"amount": 9}
        assert it.paid == [5] and await it.get(f"{it.api}/messages") == before
        assert (await it.get(f"{it.ui}/status"))["usage"]["total_tokens"] == spent + made["usage"][
            "total_tokens"
        ]
        report = verify_session(it.live.session)
        assert report.ok and report.verified == 3
        for format in ("markdown", "atif", "jsonl"):
            text = (await it.get(f"{it.ui}/export", format=format))["text"]
            assert "Pay five" in text and "Pay nine" not in text
        assert (await chat(it.client, it.api, "Hello"))[-1][1]["status"] == "completed"


async def test_a_try_is_under_the_owners_cap_and_the_ceiling(scripted, workspace):
    classes = {"light": {"model": "scripted"}, "standard": {"model": "dear"}}
    config = {"budget": {"owner_daily_tokens": 100_000}, "llm": {"models": classes, "max_class": "light"}}
    async with after_a_run(scripted, workspace, "alice", config=config) as it:
        long = {"message": "word " * 150_000}
        for changes, cause in [(long, "owner_daily_tokens"), ({"model": "dear"}, "max_class")]:
            refused = await it.client.post(f"{it.first}/tries", json=changes)
            assert refused.is_client_error and cause in refused.json()["detail"]
        assert len(scripted.requests) == 2


async def test_a_run_is_added_to_the_case_file_but_an_owner_only_downloads_it(scripted, workspace):
    for user in ("alice", None):
        async with after_a_run(scripted, workspace, user) as it:
            saved = (await it.client.post(f"{it.ui}/runs/{it.calls[0]['run_id']}/case", json={})).json()
            assert (workspace / "evals.yaml").exists() == (user is None)
            assert (await it.get(it.first))["can_add_case"] == (user is None)
            text = b64decode(saved["base64"]) if user else (workspace / "evals.yaml").read_bytes()
            assert [each["task"] for each in yaml.safe_load(text)["cases"]] == ["Pay five"]
            scripted.add("Again.")
            await chat(it.client, it.api, "Once more")
            later = (await it.get(f"{it.api}/runs"))["runs"][-1]["run_id"]
            saved = (await it.client.post(f"{it.ui}/runs/{later}/case", json={"download": True})).json()
            names = zipfile.ZipFile(io.BytesIO(b64decode(saved["base64"]))).namelist()
            assert {"evals.yaml", "evals.cases/once-more/history.json"} <= set(names)


async def test_with_no_workspace_a_case_is_only_offered_as_a_download(scripted):
    async with after_a_run(scripted, None) as it:
        assert not (await it.get(it.first))["can_add_case"]


async def test_an_inherited_message_leads_to_its_call_through_forks_of_forks(scripted, workspace):
    async with after_a_run(scripted, workspace) as it:
        manager, session = it.live.agent.session_manager, it.live.session
        fork = manager.fork_session(manager.open_session(manager.fork_session(session.view)).view)
        address = f"/ui/sessions/{fork}/messages/{len(session.view.transcript) - 1}/call"
        found = await it.get(address)
        assert (found["session_id"], found["call_id"]) == (session.session_id, it.calls[1]["call_id"])
        await it.client.delete(it.api)
        assert "is gone" in (await it.client.get(address)).json()["detail"]


async def test_no_reply_grows_faster_than_the_session(tmp_path):
    small, large = [await routes.measure(tmp_path / str(steps), steps, repeats=1) for steps in (10, 40)]
    assert "/api/sessions/{session_id}/runs/{run_id}" in small
    assert [path for path in small if large[path][1] > 5 * small[path][1]] == []


async def test_an_unchanged_try_sends_the_same_request_and_the_session_still_replays(workspace):
    with ModelServer(
        ["A dot.", "A speck.", Raw(b'{"error": {"message": "No images."}}', status=400)]
    ) as model:
        options = {"effort": "low", "max_tokens": 77, "extra": {"top_k": 3}}
        agent = Agent(model.llm(), options=options, plugins=["standard"], workspace_root=workspace)
        async with serving(App(agents=agent)) as client:
            api = await new_session(client)
            image = {"data": b64encode(PNG).decode(), "mime_type": "image/png"}
            await chat(client, api, "What is it?", attachments=[image])
            [record] = (await client.get(f"{api}/calls")).json()["calls"]
            address = f"{api.replace('/api/', '/ui/')}/calls/{record['call_id']}"
            assert (await client.get(address)).json()["messages"][-1]["media"] == ["image"]
            assert (await client.post(f"{address}/tries", json={})).status_code == 201
            refused = await client.post(f"{address}/tries", json={"message": "And now?"})
            assert refused.status_code == 502 and "No images." in refused.json()["detail"]
            failed, same = (await client.get(f"{address}/tries")).json()["tries"]
            assert (failed["reply"], same["reply"]["text"], same["changed"]) == (None, "A speck.", [])
    original, again, changed = (each | {"stream": None, "stream_options": None} for each in model.requests)
    assert again == original and image["data"] in json.dumps(changed)
    assert_replays(agent, agent.session_manager.records(api.rpartition("/")[2]))


async def test_one_call_is_rebuilt_alike_alone_and_in_its_run_however_the_input_shifts(scripted):
    class Shifting(Context):
        def get_messages(self):
            first, *rest = super().get_messages()
            return [
                first,
                *rest[: 1 + len(rest) % 3],
                *rest[-2:],
                Message(role="user", content=str(len(rest))),
            ]

    scripted.add(*(call("look", number=number) for number in range(8)), "Done.")
    agent = Agent(scripted.llm(), [routes.look], context_cls=Shifting)
    async with await agent.create_session() as session:
        await agent.ask("Look", session=session)
    source = Source.of(session)
    assert len({each["messages"]["keep"] for each in source.records("calls.jsonl")}) > 2
    for each in CallReader(source).calls():
        assert each.verified and CallReader(source).call(each.call_id) == each


async def test_from_a_reply_to_its_call_a_try_an_export_and_a_case(page, scripted, workspace):
    await page.set_viewport_size({"width": 1440, "height": 900})
    async with opened(page, paying_agent(scripted, workspace, [])) as client:
        await say(page, "Pay five")
        await expect(page.locator("#log")).to_contain_text("Paid.")
        await expect(page.locator("body.busy")).to_have_count(0)
        api = f"/api/sessions/{page.url.partition('#')[2]}"
        fork = (await client.post(f"{api}/fork", json={})).json()["session_id"]
        await page.get_by_role("button", name="Inspect call").last.click()
        detail = page.locator(".detail")
        await expect(detail.locator(".entry").last).to_contain_text("<b>paid 5</b>")
        await expect(detail).not_to_contain_text("Pay five")
        await screenshots(page, "call-input")
        await detail.get_by_role("button", name="Show earlier").click()
        await expect(detail).to_contain_text("Pay five")

        scripted.add("Five coins have left the purse.")
        await press(detail, "Try again")
        await detail.get_by_label("System prompt").fill("Be a poet.")
        await detail.get_by_label("Result of pay").fill("paid in coins")
        await press(detail, "Run")
        await expect(detail.locator(".compared pre")).to_have_text(
            ["Paid.", "Five coins have left the purse."]
        )
        assert "paid in coins" in [each.text for each in scripted.requests[-1].messages]
        await expect(page.locator("#log")).not_to_contain_text("Five coins")
        await screenshots(page, "call-try-again")
        assert await barriers(page) == []

        await press(detail, "Save or export")
        async with page.expect_download() as downloading:
            await page.get_by_role("menuitem", name="Export the call").click()
        assert json.loads(Path(await (await downloading.value).path()).read_text())["input"]["verified"]
        await press(detail, "Save or export")
        await page.get_by_role("menuitem", name="Add the run").click()
        await expect(detail).to_contain_text("Added the case pay-five to evals.yaml.")

        await page.locator(".trace-row[data-kind=tool]").click()
        await expect(detail.locator("pre")).to_have_text(["5", "<b>paid 5</b>"])
        await screenshots(page, "tool-detail")

        await page.evaluate("id => location.hash = id", fork)
        await expect(detail).to_have_count(0)
        await page.locator("#log").get_by_role("button", name="Inspect call").last.click()
        await expect(page.get_by_role("link", name="the original session")).to_be_visible()
        await expect(detail).to_contain_text("Verified")
        await screenshots(page, "call-inherited")
