"""Going on with a turn that failed."""

import json

import pytest

from minimal_agent import Agent, App, tool
from minimal_agent.audit import verify_session
from minimal_agent.testing import Raw, call
from minimal_agent.tools import ToolContext
from minimal_agent_plugins.replay.api import assert_replays
from tests.plugins.server.serving import chat, new_session, serving


def failure(status):
    return Raw(json.dumps({"error": {"message": "No."}}).encode(), status)


@pytest.mark.parametrize("answer", [failure(401), failure(429), failure(500), ""])
async def test_a_retry_sends_the_same_request_and_keeps_the_turns_origin(model, answer):
    origins = []

    @tool
    def look(ctx: ToolContext) -> str:
        """Look."""
        origins.append(ctx.session.origin)
        return "seen"

    model.add(call("look"), answer, call("look"), "Done.")
    agent = Agent(model.llm(max_retries=0), [look])
    async with await agent.attach() as live:
        await live.post("Look twice.", origin="hook")
        await live.wait()
        assert live.can_retry
        assert await live.retry()
        assert not await live.retry()  # a double click
        assert (await live.idle()).text == "Done."
        assert not await live.retry(stop=True)
    assert model.requests[2] == model.requests[1]
    assert origins == ["hook", "hook"]
    assert verify_session(live.session.session_dir).ok
    assert_replays(agent, live.session.session_dir)


async def test_only_a_failed_turn_on_the_live_branch_is_retried(model):
    model.add(failure(500), failure(500), "Hello.")
    async with serving(App(agents=Agent(model.llm(max_retries=0), plugins=["rewind"]))) as client:
        session = await new_session(client)
        assert (await client.post(f"{session}/retry")).status_code == 409
        await chat(client, session, "One.")
        assert (await client.post(f"{session}/rewind", json={"to_run": 1})).status_code == 200
        assert (await client.post(f"{session}/retry")).status_code == 409
        await chat(client, session, "Two.")
        while (await client.get(f"{session}/queue")).json()["busy"]:
            pass
        assert (await client.post(f"{session}/retry")).status_code == 202
        while (await client.get(f"{session}/queue")).json()["busy"]:
            pass
    assert model.requests[2] == model.requests[1]
