"""What a web request pays for its agent and its session: `python -m tests.benchmarks.requests`.

"Cold" is the same code with nothing kept between requests.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from unittest.mock import patch

from minimal_agent import Agent, Inject, Middleware, SessionManager, tool
from minimal_agent._plugins.runtime import Runtime
from minimal_agent._storage.recent import recent_sessions
from minimal_agent.session import Store
from minimal_agent.testing import ScriptedModel

MOST_RATIO = 1.5
MOST_AGENT_MS = 2
SAMPLES = 21


@dataclass
class Customer:
    name: str


class Passing(Middleware):
    async def wrap_tool(self, call, call_next):
        return await call_next(call)


@tool(read_only=True)
async def orders(year: int, *, customer: Inject[Customer]) -> str:
    """List the customer's orders."""
    return f"{customer.name} ordered nothing in {year}."


def scripted():
    def reply(request):
        model.requests.clear()
        return f"Answer {len(request.messages)}: " + "some text " * 20

    model = ScriptedModel(reply)
    return model.llm()


async def milliseconds(work):
    began = time.process_time()
    await work
    return (time.process_time() - began) * 1000


async def asks(label, manager):
    agent = Agent(scripted(), session_manager=manager)

    async def session_of(count):
        session_id = (await agent.ask("Hello.")).session_id
        for number in range(1, count):
            await agent.ask(f"Question {number}.", session=session_id)
        return session_id

    async def medians(ids, cold):
        times = [[], []]
        for number in range(SAMPLES):  # in turns, so that both meet the same noise
            for session_id, samples in zip(ids, times, strict=True):
                if cold:
                    recent_sessions.clear()
                samples.append(await milliseconds(agent.ask(f"Again {number}.", session=session_id)))
        return map(statistics.median, times)

    ids = [await session_of(count - SAMPLES) for count in (50, 500)]
    early, late = await medians(ids, cold=False)
    cold_early, cold_late = await medians(ids, cold=True)
    print(
        f"ask, {label}: 50th {early:.2f} ms, 500th {late:.2f} ms, ratio {late / early:.2f}; "
        f"cold {cold_early:.2f} and {cold_late:.2f} ms, ratio {cold_late / cold_early:.2f}"
    )
    return late / early


async def agents(label, arguments):
    llm = scripted()

    def make():
        return Agent(llm, [orders], **arguments())

    async def request(agent=None):
        await (agent or make()).ask("Hello.", services={Customer: Customer("Ann")})

    def new_runtime(selection, config, kinds, memory):
        services = dict.fromkeys(kinds or ()) | ({Store: memory} if memory else {})
        return Runtime(selection, config, services, in_memory=bool(memory))

    kept, added, cold = make(), [], []
    for _ in range(3 * SAMPLES):
        reused = await milliseconds(request(kept))
        added.append(await milliseconds(request()) - reused)
    with patch("minimal_agent._plugins.runtime._find_or_make", new_runtime):
        for _ in range(SAMPLES):
            reused = await milliseconds(request(kept))
            cold.append(await milliseconds(request()) - reused)
    warm_ms, cold_ms = statistics.median(added), statistics.median(cold)
    print(f"Agent, {label}: adds {warm_ms:.2f} ms; cold {cold_ms:.2f} ms, {cold_ms / warm_ms:.1f} times that")
    return warm_ms


async def main():
    memory = SessionManager.in_memory()

    def own():
        return {"services": {Customer: Customer("Bob")}, "middleware": [Passing()]}

    added = [
        await agents("plain", dict),
        await agents("with services and middleware", own),
        await agents("the same, in memory", lambda: {**own(), "session_manager": memory}),
    ]
    ratios = [await asks("files", SessionManager()), await asks("in memory", memory)]
    return max(ratios) > MOST_RATIO or max(added) > MOST_AGENT_MS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), patch.dict(os.environ, HOME=scratch):
        missed = asyncio.run(main())
    sys.exit(int(missed))
