"""A call's and a tool's detail, trying a call again, exports and cases."""

import io
import zipfile
from base64 import b64decode
from contextlib import asynccontextmanager
from types import SimpleNamespace

import yaml
from fastapi import Header

from minimal_agent import Agent, App, tool
from minimal_agent.audit import CallReader, Source, verify_session
from minimal_agent.testing import call
from tests.benchmarks import routes
from tests.plugins.server.serving import chat, new_session, serving


def by_header(user: str | None = Header(None)):
    return user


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
        assert (await it.client.get(f"{it.ui}/calls/r-0:c1")).status_code == 404
        source = Source.of(it.live.session)
        assert [CallReader(source).call(each["call_id"]) for each in it.calls] == [
            *CallReader(source).calls()
        ]


async def test_a_try_is_one_recorded_call_that_runs_no_tool_and_leaves_the_conversation(scripted, workspace):
    async with after_a_run(scripted, workspace, "alice", options={"temperature": 0.25}) as it:
        before, spent = await it.get(f"{it.api}/messages"), it.live.session.usage.total_tokens
        scripted.add(call("pay", amount=9), "Still here.")
        changes = {"model": "other", "system": "Be bold.", "message": "Pay nine"}
        (await it.client.post(f"{it.second}/tries", json=changes)).raise_for_status()
        _, original, again = scripted.requests
        replaced = {original.messages[0].text: "Be bold.", "Pay five": "Pay nine"}
        assert [each.text for each in again.messages] == [
            replaced.get(each.text, each.text) for each in original.messages
        ]
        assert list(again.tools) == list(original.tools) and again.options["temperature"] == 0.25
        [made] = (await it.get(f"{it.second}/tries"))["tries"]
        assert (made["model"], made["changed"]) == ("other", ["system", "message"])
        assert made["reply"]["calls"][0]["arguments"] == {"amount": 9}
        assert it.paid == [5] and await it.get(f"{it.api}/messages") == before
        assert (await it.get(it.api))["usage"]["total_tokens"] == spent + made["usage"]["total_tokens"]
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
            text = b64decode(saved["base64"]) if user else (workspace / "evals.yaml").read_bytes()
            assert [each["task"] for each in yaml.safe_load(text)["cases"]] == ["Pay five"]
            scripted.add("Again.")
            await chat(it.client, it.api, "Once more")
            later = (await it.get(f"{it.api}/runs"))["runs"][-1]["run_id"]
            saved = (await it.client.post(f"{it.ui}/runs/{later}/case", json={"download": True})).json()
            names = zipfile.ZipFile(io.BytesIO(b64decode(saved["base64"]))).namelist()
            assert {"evals.yaml", "evals.cases/once-more/history.json"} <= set(names)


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
