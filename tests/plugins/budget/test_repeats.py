"""A model that is stuck on one call."""

from itertools import count

import pytest

from minimal_agent import Agent, tool
from minimal_agent.testing import call


@tool
def deploy(target: str) -> str:
    """Always fails."""
    raise RuntimeError(f"no route to {target}")


@tool(read_only=True)
def status() -> str:
    """Never changes."""
    return "pending"


def last_results(scripted):
    return [request.messages[-1].text for request in scripted.requests[1:]]


async def test_one_failing_call_gets_a_nudge_and_then_stops_the_run(scripted):
    scripted.add(*[call("deploy", target="a")] * 6, "I am stuck.")
    result = await Agent(scripted.llm(), [deploy], max_turns=100).ask("Deploy.")
    assert (result.status, result.text) == ("limit", "I am stuck.")
    assert "deploy was called 6 times" in result.reason and "budget.max_failing_repeats = 6" in result.reason
    nudged = ["Try something else" in text for text in last_results(scripted)[:5]]
    assert nudged == [False, False, True, True, True]


async def test_two_failing_calls_in_turn_are_stopped_too(scripted):
    scripted.add(*[call("deploy", target="a"), call("deploy", target="b")] * 6, "I am stuck.")
    assert (await Agent(scripted.llm(), [deploy], max_turns=100).ask("Deploy.")).status == "limit"


async def test_a_failing_command_counts_as_failing(scripted, workspace):
    scripted.add(*[call("run_shell", command="echo no; exit 3")] * 6, "I am stuck.")
    agent = Agent(scripted.llm(), plugins=["shell"], workspace_root=workspace, max_turns=100)
    assert "max_failing" in (await agent.ask("Go.", permission_callback=lambda *_: True)).reason


async def test_polling_whose_result_changes_goes_on(scripted):
    ticks = count()

    @tool(read_only=True)
    def progress() -> str:
        """Changes at every fourth call."""
        return f"{next(ticks) // 4}%"

    scripted.add(*[call("progress")] * 60, "Done.")
    result = await Agent(scripted.llm(), [progress], max_turns=100).ask("Wait for it.")
    assert result.status == "completed" and all(text.endswith("%") for text in last_results(scripted))


async def test_a_failure_between_attempts_to_mend_it_goes_on(scripted):
    for number in range(10):
        scripted.add(call("deploy", target="a"), call("deploy", target=f"b{number}"))
    scripted.add("Done.")
    assert (await Agent(scripted.llm(), [deploy], max_turns=100).ask("Deploy.")).status == "completed"


@pytest.mark.parametrize(("settings", "polls"), [({}, 20), ({"max_unchanged_repeats": 30}, 30)])
async def test_polling_that_never_changes_ends(scripted, settings, polls):
    scripted.add(*[call("status")] * polls, "It is still pending.")
    agent = Agent(scripted.llm(), [status], max_turns=100, config={"budget": settings})
    assert f"budget.max_unchanged_repeats = {polls}" in (await agent.ask("Wait.")).reason


async def test_the_next_run_counts_afresh(scripted):
    agent = Agent(scripted.llm(), [deploy], max_turns=100)
    session = await agent.create_session()
    for _ in range(2):
        scripted.add(*[call("deploy", target="a")] * 5, "It fails.")
        assert (await agent.ask("Deploy.", session=session)).status == "completed"
