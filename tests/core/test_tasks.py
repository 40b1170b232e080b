import asyncio

from minimal_agent.session import Tasks


async def test_a_task_stops_counting_as_soon_as_it_ends():
    """`drain` does not wait for it then, so a loop of the two would never yield."""
    tasks = Tasks()

    async def nothing(): ...

    task = tasks.spawn(nothing(), name="quick")
    assert tasks.writing
    await asyncio.sleep(0)
    assert task.done() and not tasks.writing
