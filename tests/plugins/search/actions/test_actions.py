import json
import subprocess
import sys

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, BaseTool, Message, tool
from minimal_agent.testing import Reply, call
from minimal_agent_plugins.replay.api import assert_replays
from tests.evals.tool_search import QUERIES, misses, thousand_tools

STAND_INS = ["list_actions", "search_actions", "describe_action", "invoke_action"]


@pytest.fixture(scope="module")
def many():
    return thousand_tools()


async def results(scripted, tools, *calls, config=None, **more):
    scripted.add(Reply(calls=calls), "Done.")
    await Agent(scripted.llm(), tools, plugins=["actions"], config=config or {}).ask("Go.", **more)
    return [message.text for message in scripted.requests[-1].messages if message.tool_call_id]


@pytest.mark.parametrize(("count", "shown"), [(40, 40), (41, 4)])
async def test_the_catalog_starts_past_40_tools(scripted, many, count, shown):
    assert await results(scripted, many[:count], call(many[0].name)) == ["done"]
    assert len(scripted.requests[0].tools) == shown


async def test_an_action_is_listed_found_described_and_run(scripted, many):
    name = "stripe_create_refund"
    groups, listed, found, described, ran, bad, beside, unknown = await results(
        scripted,
        many,
        call("list_actions"),
        call("list_actions", group="Stripe"),
        call("search_actions", query="create a refund"),
        call("describe_action", name=name),
        call("invoke_action", name=name, arguments='{"id": "1"}'),
        call("invoke_action", name=name, arguments={"nope": 1}),
        call("invoke_action", name=name, id="1"),
        call("invoke_action", name="zzz"),
        config={"actions": {"core": ["home_get_l*"]}},
    )
    assert [each.name for each in scripted.requests[0].tools] == ["home_get_light", *STAND_INS]
    assert "stripe (40)" in groups and name in listed and found.startswith(name)
    assert "id" in json.loads(described)["parameters"]["properties"]
    assert ran == "done"
    assert bad.startswith("invalid arguments") and beside.startswith("invalid arguments")
    assert "unknown tool 'zzz'" in unknown and len(unknown) < 200


async def test_a_hidden_tool_is_not_listed_found_or_run(scripted, many):
    name = "slack_create_reminder"
    listed, found, described, ran = await results(
        scripted,
        many[:80],
        call("list_actions", group="slack"),
        call("search_actions", query=name),
        call("describe_action", name=name),
        call("invoke_action", name=name),
        config={"permissions": {"tools_deny": [name]}},
    )
    assert "slack_get_reminder" in found and name not in listed + found
    assert "there is no action" in described and ran.startswith("permission denied")


async def test_approval_and_fencing_see_the_real_tool(scripted, many):
    class Page(BaseModel):
        """Get a page."""

    class Fetch(BaseTool):
        name, input_schema, is_external = "fetch_page", Page, True

        def needs_permission(self, args):
            return True

        async def invoke(self, args, ctx):
            return "text"

    asked = []
    scripted.add(call("invoke_action", name="fetch_page"), "Done.")
    agent = Agent(scripted.llm(), [*many[:50], Fetch()], plugins=["actions"])
    session = await agent.create_session()
    session.context.add(Message(role="user", content="Go."))
    async for _ in agent.run(session.context, permission_callback=lambda name, _: not asked.append(name)):
        pass
    assert asked == ["fetch_page"]
    assert "from fetch_page" in scripted.requests[-1].messages[-1].text


@pytest.mark.parametrize(("read_only", "result"), [(True, "ran twice"), (False, "outcome unknown")])
async def test_after_a_crash_only_a_read_only_action_runs_again(scripted, read_only, result):
    program = """
import asyncio, os, sys
from minimal_agent import Agent, tool
from minimal_agent.testing import ScriptedModel, call
@tool(read_only=sys.argv[1] == "True")
async def act():
    os._exit(9)
with ScriptedModel([call("invoke_action", name="act")]) as model:
    agent = Agent(model.llm(), [act], plugins=["actions"], config={"actions": {"max_tools": 0}})
    session = asyncio.run(agent.create_session())
    print(session.session_id, flush=True)
    asyncio.run(agent.ask("Go.", session=session))
"""
    died = subprocess.run([sys.executable, "-c", program, str(read_only)], capture_output=True, text=True)
    assert died.returncode == 9, died.stderr

    @tool(read_only=read_only)
    async def act():
        return "ran twice"

    scripted.add("Done.")
    agent = Agent(scripted.llm(), [act], plugins=["actions"], config={"actions": {"max_tools": 0}})
    session = await agent.load_session(died.stdout.strip())
    async for _ in agent.run(session.context):
        pass
    assert any(result in message.text for message in scripted.requests[-1].messages)


async def test_with_1000_tools_the_first_request_stays_small(model, many):
    model.add("Hi.")
    await Agent(model.llm(), many, plugins=["standard"]).ask("Hi.")
    # At 3.5 bytes a token, which is fewer than JSON and English take.
    assert len(json.dumps(model.requests[0], separators=(",", ":"))) < 4000 * 3.5
    assert {"read_file", *STAND_INS} <= {each["function"]["name"] for each in model.requests[0]["tools"]}


@pytest.mark.real_model
async def test_embeddings_keep_their_measured_recall(many):
    assert len(QUERIES) - len(await misses(many, fused=True)) >= 40


async def test_a_sub_agent_gets_the_catalog_too(scripted, many):
    scripted.add(
        call("spawn_agents", agents=[{"task": "Look."}]),
        call("invoke_action", name=many[0].name),
        "Seen.",
        "Done.",
    )
    await Agent(scripted.llm(), many[:50], plugins=["actions", "subagents"]).ask("Go.")
    child = scripted.requests[2]
    assert child.messages[-1].text == "done"
    assert many[0].name not in {each.name for each in child.tools}


REMOTE = """
from minimal_agent import hookimpl, tool
from minimal_agent.tools import ToolSource

class Remote(ToolSource):
    found = ()
    async def refresh(self):
        self.found = self.found or [tool(name=f"remote_{n}")(lambda: "done") for n in range(50)]
    def tools(self, agent): return self.found

@hookimpl
def register_tools(): return [Remote]
"""


async def test_a_catalog_of_fetched_tools_replays(scripted, many, site):
    site.install("remote", REMOTE)
    scripted.add(call("invoke_action", name="remote_7"), "Done.")
    agent = Agent(scripted.llm(), many[:2], plugins=["actions", "remote"])
    session = await agent.create_session()
    await agent.ask("Go.", session=session)
    assert scripted.requests[-1].messages[-1].text == "done"
    assert_replays(agent, session)
