import asyncio
from dataclasses import dataclass
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel

from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel, call
from minimal_agent_plugins.replay.api import assert_replays
from tests.support import tool_results

DISTRIBUTION = "pydantic_ai"


@dataclass
class Customer:
    name: str


class Order(BaseModel):
    amount: int


def bridge(*toolsets, **choices):
    from agent_pydantic_ai.toolsets import from_pydantic_ai

    return [from_pydantic_ai(*toolsets, **choices)]


def refund(order: Order, why: str = "") -> str:
    """Pay back."""
    return f"paid {order.amount}"


async def test_a_real_toolset_works_from_settings_alone_and_a_broken_one_costs_itself(user_settings, caplog):
    user_settings.write_text(
        '[pydantic-ai-tools.tools.gone]\nobject = "absent_module:toolset"\n'
        '[pydantic-ai-tools.tools.todo]\nobject = "pydantic_ai_todo:create_todo_toolset"\n'
        'read_only = ["read_*"]\n'
    )
    asked = []
    script = [call("add_todo", content="Buy figs", active_form="Buying"), call("read_todos"), "Done."]
    with ScriptedModel(script) as model:
        agent = Agent(model.llm(), plugins=["pydantic-ai-tools"])
        result = await agent.ask("Plan.", permission_callback=lambda name, _: asked.append(name) or True)
    assert "Buy figs" in tool_results(result)[1]
    assert "<external" in model.requests[-1].messages[-1].text
    assert asked == ["add_todo"]
    assert "absent_module" in caplog.text
    assert_replays(agent, Path(".minimal_agent/sessions") / result.session_id)


async def test_deps_instructions_and_retries_follow_the_run():
    from pydantic_ai import FunctionToolset, ModelRetry, RunContext, ToolReturn

    toolset = FunctionToolset(instructions=lambda ctx: f"You serve {ctx.deps.name}.")

    @toolset.tool
    def greet(ctx: RunContext[Customer], word: str):
        if word != "Hello":
            raise ModelRetry("Say Hello.")
        return ToolReturn(f"{word} {ctx.deps.name}", metadata="private")

    with ScriptedModel([call("greet", word="Yo"), call("greet", word="Hello"), "Done."] * 2) as model:
        agent = Agent(model.llm(), plugins=bridge(toolset, deps_type=Customer, read_only=True))
        session = None
        for name in ("first", "second"):
            result = await agent.ask("Go.", session=session, services={Customer: Customer(name)})
            session = result.session_id
            retry, greeting = tool_results(result)[-2:]
            assert "Say Hello." in retry
            assert f"Hello {name}" in greeting
            assert "private" not in greeting
            assert any(f"You serve {name}." in each.text for each in model.requests[-3].messages)


@pytest.mark.parametrize("cancels", [False, True])
async def test_a_toolset_is_entered_and_left_in_one_task(cancels, caplog):
    from pydantic_ai import FunctionToolset

    seen, started = [], asyncio.Event()

    class Held(FunctionToolset):
        async def __aenter__(self):
            self.group = await anyio.create_task_group().__aenter__()
            seen.append("entered")
            return self

        async def __aexit__(self, *args):
            await self.group.__aexit__(*args)
            seen.append("left")

    async def work():
        seen.append("called")
        started.set()
        if cancels:
            await asyncio.Event().wait()

    with ScriptedModel([call("work")] + ([] if cancels else ["Done."])) as model:
        task = asyncio.create_task(
            Agent(model.llm(), plugins=bridge(Held([work]), read_only=True)).ask("Go.")
        )
        await started.wait()
        if cancels:
            task.cancel()
        await asyncio.wait([task])
    assert task.cancelled() == cancels
    assert seen == ["entered", "called", "left"]
    assert not caplog.text


@pytest.mark.parametrize("answer", ["yes", "no"])
@pytest.mark.parametrize("conditional", [False, True])
async def test_a_tool_that_requires_approval_asks_even_if_called_read_only(conditional, answer):
    from pydantic_ai import FunctionToolset, Tool

    toolset = Tool(refund, requires_approval=True)
    script = [call("refund", order={"amount": 500}), "Done."]
    if conditional:
        toolset = FunctionToolset([refund]).approval_required(lambda _, __, args: args["order"].amount > 100)
        script.insert(0, call("refund", order={"amount": 5}))
    with ScriptedModel(script) as model:
        agent = Agent(model.llm(), plugins=bridge(toolset, read_only=True))
        waiting = await agent.ask("Go.", defer=True)
        [question] = waiting.questions
        assert "500" in question.text
        result = await agent.answer(waiting.session_id, question.id, answer)
    assert ("paid 500" in tool_results(result)[-1]) == (answer == "yes")


async def test_tools_that_change_are_listed_again_and_a_failed_entry_is_named(caplog):
    from pydantic_ai import FunctionToolset

    from agent_pydantic_ai.toolsets import from_pydantic_ai

    class Down(FunctionToolset):
        async def __aenter__(self):
            raise OSError("the server is down")

    def unlock():
        toolset.add_function(refund)

    toolset = FunctionToolset([unlock])
    plugins = [*bridge(toolset, read_only=True), from_pydantic_ai(Down(), name="down")]
    with ScriptedModel([call("unlock"), call("refund", order={"amount": 5}), "Done."]) as model:
        assert "paid 5" in tool_results(await Agent(model.llm(), plugins=plugins).ask("Go."))[1]
    assert len([each for each in caplog.messages if "the server is down" in each]) == 1
