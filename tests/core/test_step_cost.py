"""What a step does not do again."""

import random

import pytest

from minimal_agent import Agent, Context, Message, Role, hookimpl, tool
from minimal_agent._values.projections import apply_projections
from minimal_agent.audit import verify_session
from minimal_agent.llm import ToolCall
from minimal_agent.plugins import catch_up
from minimal_agent.testing import call
from minimal_agent.tools import ToolGuard
from minimal_agent_plugins.replay.api import replay


class Locking(ToolGuard):
    def __init__(self, says_inputs):
        self.says_inputs, self.locked, self.asked = says_inputs, False, []

    @property
    def hiding_inputs(self):
        return self.locked if self.says_inputs else None

    def hides(self, tool):
        self.asked.append(tool.name)
        return "locked" if self.locked and tool.name == "spare" else None

    @hookimpl
    def register_tool_guards(self):
        return [self]


@pytest.mark.parametrize(("says_inputs", "times"), [(True, 2), (False, 4)])
async def test_a_guard_is_asked_about_the_offer_only_when_its_inputs_change(scripted, says_inputs, times):
    guard = Locking(says_inputs)

    @tool
    async def lock(on: bool) -> str:
        guard.locked = on
        return "set"

    scripted.add(call("lock", on=False), call("lock", on=True), call("spare"), "done")
    agent = Agent(scripted.llm(), [lock, tool(name="spare")(lambda: "ran")], plugins=[guard])
    result = await agent.ask("go", session=Context())
    assert [len(request.tools) for request in scripted.requests] == [2, 2, 1, 1]
    assert result.tool_calls[-1].text == "permission denied: locked"
    assert guard.asked.count("spare") == times + 1  # and for the call itself


def test_catch_up_makes_the_lists_equal_and_counts_what_stayed():
    chance = random.Random(1)
    for _ in range(300):
        old, new = ([chance.randrange(2) for _ in range(chance.randrange(5))] for _ in range(2))
        shared = max(count for count in range(min(len(old), len(new)) + 1) if old[:count] == new[:count])
        assert catch_up(old, new) == shared and old == new


async def test_only_a_projection_that_needs_no_copy_gets_the_list_itself():
    class Looking:
        sees_system, needs_copy = True, False

        def project(self, messages):
            return messages

    class Emptying:
        sees_system = True

        def project(self, messages):
            messages.clear()
            return messages

    messages = [Message(role=Role.USER, content="Hi.")]
    assert await apply_projections([Looking()], messages) is messages
    assert await apply_projections([Looking(), Emptying()], messages) == [] and len(messages) == 1


async def test_a_long_history_is_sent_whole_and_its_record_verifies(scripted):
    history = []
    for number in range(400):
        asked = ToolCall(id=f"c{number}", name="look", arguments={})
        history += [
            Message(role=Role.USER, content=f"Question {number}"),
            Message(role=Role.ASSISTANT, tool_calls=[asked]),
            Message(role=Role.TOOL, tool_call_id=asked.id, content=f"Result {number}"),
            Message(role=Role.ASSISTANT, content=f"Answer {number}"),
        ]
    scripted.add("One.", "Two.")
    agent = Agent.from_config(llm=scripted.llm(settings={"context_window": 1_000_000}))
    async with await agent.create_session() as session:
        await agent.ask("First?", session=session, history=history)
        await agent.ask("Second?", session=session)
    assert [request.messages[1:1601] for request in scripted.requests] == [history, history]
    report = verify_session(session)
    assert report.ok and (await replay(agent, session)).matched == 2
