import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from minimal_agent_plugins.budget.api import Entry, Hold, Spend
from minimal_agent_plugins.budget.sqlite import SqliteLedger
from minimal_agent_plugins.budget.tally import Tally

FACTORIES = {None, getattr(asyncio, "eager_task_factory", None)}


def call(agent="a"):
    return Entry(date(2030, 1, 1), agent, "m", ("day",), Spend(1, 1, 0, 0, 0, 0))


@pytest.mark.parametrize("factory", sorted(FACTORIES, key=bool))
def test_a_reservation_is_granted_however_the_loop_starts_tasks(workspace, factory):
    async def reserve():
        asyncio.get_running_loop().set_task_factory(factory)
        return await Tally(SqliteLedger()).reserve(Hold("one", call(), []))

    assert asyncio.run(reserve())


def test_agents_on_several_threads_lose_no_spend(workspace):
    tally = Tally(ledger := SqliteLedger())

    async def spend():
        for _ in range(10):
            for number in range(500):
                tally.add(call(str(number % 100)))
            await tally.flush()

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: asyncio.run(spend()), range(4)))
    finally:
        sys.setswitchinterval(usual)
    assert asyncio.run(ledger.standing(["day"]))["day"].spent.tokens == 4 * 10 * 500
