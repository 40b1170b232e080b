"""Every gate learns how a call ended."""

import asyncio

import pytest

from minimal_agent import Agent, hookimpl
from minimal_agent.llm import BudgetGate
from minimal_agent.testing import ScriptedModel


async def test_a_cancellation_while_one_gate_settles_skips_neither_it_nor_the_rest():
    settled, waiting, go_on = [], asyncio.Event(), asyncio.Event()

    class Plain(BudgetGate):
        async def reserve(self, call):
            return "plain"

        def settle(self, reservation, outcome):
            settled.append(reservation)

    class Slow(BudgetGate):
        async def reserve(self, call):
            return "slow"

        async def settle(self, reservation, outcome):
            waiting.set()
            await go_on.wait()
            settled.append(reservation)

    class Gates:
        @hookimpl
        def register_budget_gates(self):
            return [Plain(), Slow()]

    asking = asyncio.create_task(Agent(ScriptedModel(["Done."]).llm(), plugins=[Gates()]).ask("Go."))
    await waiting.wait()
    asking.cancel()
    await asyncio.sleep(0)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert settled == ["slow", "plain"]
