"""200 sessions, while workers are killed, one is frozen, and the database restarts."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from minimal_agent.audit import run_summaries, verify_session
from minimal_agent.errors import UnavailableError
from minimal_agent.testing import Call, ModelServer, Reply
from tests.plugins.store.fleet.cluster import lines

SESSIONS = 200
CALL_USD, CAP_USD = 0.001, 1.3


def reply(request):
    """Ships each order once, or for "Spend" goes on until it is stopped. Each call costs the same."""
    time.sleep(0.2)
    messages = request["messages"]
    start = max(i for i, each in enumerate(messages) if each["role"] == "user")
    task, steps = messages[start]["content"].split("\n")[-1], len(messages[start + 1 :]) // 2
    if task.startswith("Ship") and steps == 0:
        return Reply(calls=[Call("ship", {"order": task, "seconds": 0.2})], usage=(10, 20))
    if task.startswith("Spend"):
        return Reply(calls=[Call("look")], usage=(10, 20))
    return Reply(f"Done: {task}", usage=(10, 20))


async def insist(action):
    """As a client does with a 503."""
    while True:
        try:
            return await action()
        except UnavailableError:
            await asyncio.sleep(0.3)


@pytest.mark.campaign
@pytest.mark.timeout(600)
async def test_nothing_is_lost_or_repeated_and_the_cap_holds(cluster, postgres):
    with ModelServer(reply) as model:
        prices = {"input_usd_per_mtok": 0, "output_usd_per_mtok": 50, "max_output_tokens": 20}
        cluster.configure(
            llm={"base_url": model.url, **prices},
            budget={"agent_usd": CAP_USD, "on_limit": "stop"},
            fleet={"turns_per_worker": 15, "takeover_seconds": 5},
        )
        workers = [cluster.worker() for _ in range(3)]

        async def reached(calls):
            while len(model.bodies) < calls:
                await asyncio.sleep(0.01)

        def replace(number):
            workers[number].kill()
            workers[number] = cluster.worker(wait=False)

        async def harass():
            await reached(100)
            replace(0)
            await reached(220)
            workers[1].send_signal(signal.SIGSTOP)
            await asyncio.sleep(12)
            workers[1].send_signal(signal.SIGCONT)
            await reached(min(len(model.bodies) + 30, 750))
            await asyncio.to_thread(postgres.stop, immediate=True)
            await asyncio.sleep(2)
            await asyncio.to_thread(postgres.start)
            await reached(780)
            replace(2)
            await reached(1000)
            replace(1)

        async def talk(live, *tasks):
            for task in tasks:
                await insist(lambda: live.post(task, origin="agent", id=task))  # noqa: B023
            await insist(live.refresh)
            return await live.idle()

        async with cluster.front() as host, AsyncExitStack() as pinned:
            made = [(await host.create()).session_id for _ in range(SESSIONS)]
            lives = [await pinned.enter_async_context(host.using(each)) for each in made]
            harassing = asyncio.create_task(harass())
            orders = [[f"Ship {number}{part}" for part in "ab"] for number in range(SESSIONS)]
            shipping = await asyncio.gather(
                *(talk(live, *own) for live, own in zip(lives, orders, strict=True))
            )
            spending = await asyncio.gather(*(talk(live, "Spend") for live in lives))
            assert harassing.done(), "the work ended before all the faults had happened"
            harassing.result()
            reports = [verify_session(live.session) for live in lives]
            transcripts = [[m.text.split("\n")[-1] for m in live.snapshot().messages] for live in lives]
            runs = Counter(run.status for live in lives for run in run_summaries(live.session))

    assert {result.status for result in shipping} == {"completed"}
    for (first, second), transcript in zip(orders, transcripts, strict=True):
        spoken = [text for text in transcript if text.startswith(("Ship", "Done", "Spend"))]
        assert spoken[:5] == [first, f"Done: {first}", second, f"Done: {second}", "Spend"]
    shipped = Counter(lines("shipped"))
    unknown = sum("outcome unknown" in text for transcript in transcripts for text in transcript)
    assert max(shipped.values()) == 1 and len(shipped) + unknown >= 2 * SESSIONS
    assert [problem for report in reports for problem in report.problems] == []
    assert runs["interrupted"] >= 10, "the faults hit no turn"
    assert "limit" in {result.status for result in spending}
    assert 0.85 * CAP_USD < len(model.bodies) * CALL_USD <= CAP_USD + 1e-9
    verified = sum(report.verified for report in reports)
    assert verified >= len(model.bodies), "a call is off the record"
    print(
        f"{len(model.bodies)} calls, {verified} verified, {len(shipped)} effects, {unknown} unknown, {runs}"
    )
