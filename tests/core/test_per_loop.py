import asyncio
from contextlib import asynccontextmanager

from minimal_agent.plugins import PerLoop


def test_a_resource_opens_once_in_each_loop_and_closes_with_it(caplog):
    seen = []

    @asynccontextmanager
    async def opener():
        await asyncio.sleep(0)
        seen.append("open")
        yield len(seen)
        await asyncio.sleep(0.01)
        seen.append("close")

    resource = PerLoop(opener)

    async def use():
        return await asyncio.gather(resource.get(), resource.get())

    assert [asyncio.run(use()), asyncio.run(use())] == [[1, 1], [3, 3]]
    assert seen == ["open", "close", "open", "close"]
    assert not caplog.records
