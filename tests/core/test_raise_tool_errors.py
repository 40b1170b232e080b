"""An agent that fails at a bug in a tool."""

import pytest

from minimal_agent import Agent, Retry
from minimal_agent.testing import call


def look_up(key: str) -> str:
    """Look up."""
    if not key:
        raise Retry("Give a key.")
    return {}[key]


async def test_a_bug_ends_the_run_and_a_retry_does_not(scripted):
    scripted.add(call("look_up", key=""), call("look_up"), call("look_up", key="db"), "Fine.")
    agent = Agent(scripted.llm(), [look_up], raise_tool_errors=True)
    with pytest.raises(KeyError, match="db") as failure:
        await agent.ask("Go.")
    assert len(scripted.requests) == 3
    assert (await agent.ask("Hi.", session=failure.value.session_id)).output == "Fine."


async def test_it_holds_in_a_sub_agent(scripted):
    scripted.add(call("finder", task="Find it."), call("look_up", key="db"))
    finder = Agent(scripted.llm(), [look_up], name="finder")
    with pytest.raises(KeyError, match="db"):
        await Agent(scripted.llm(), [finder.as_tool()], raise_tool_errors=True).ask("Go.")
