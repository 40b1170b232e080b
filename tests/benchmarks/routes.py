"""Every GET route of a session at 10, 100 and 1,000 steps: `python -m tests.benchmarks.routes`.

A figure is the ratio to the session a tenth as long, so 10 is linear and 100 is quadratic.
"""

import asyncio
import gc
import re
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from fastapi.routing import iter_route_contexts

from minimal_agent import Agent, App, Role, SessionManager, tool
from minimal_agent.testing import ScriptedModel, call
from tests.plugins.server.serving import serving

STEPS = (10, 100, 1000)
MOST_SIZE, MOST_TIME = 12, 20
"""Numbers in a reply get longer, and a busy machine is noisy."""
SHAPES = {"one run": lambda steps: 1, "a run for each 2 steps": lambda steps: steps // 2}


@tool
def look(number: int) -> str:
    """Look at a thing."""
    return f"Thing {number} is as it was. " * 20


def make_agent(folder, steps_in_a_run):
    def answer(request):
        done = sum(each.role is Role.ASSISTANT for each in request.messages) + 1
        return call("look", number=done) if done % steps_in_a_run else f"Done after {done}."

    llm = ScriptedModel(answer).llm(settings={"context_window": 10_000_000})
    return Agent(llm, [look], max_turns=10_000, session_manager=SessionManager(base_dir=Path(folder)))


async def fetch(client, address, query):
    """The status and the size. Of a stream, its first event."""
    async with client.stream("GET", address, params=query) as response:
        if "event-stream" in response.headers.get("content-type", ""):
            first = await anext(line async for line in response.aiter_lines() if line.startswith("data"))
            return response.status_code, len(first)
        return response.status_code, len(await response.aread())


async def measure(folder, steps, runs=1, repeats=3):
    """Each route's bytes and least seconds of CPU, asked about the session's last call and last tool."""
    agent = make_agent(folder, steps // runs)
    async with await agent.create_session() as session:
        for number in range(runs):
            await agent.ask(f"Task {number}", session=session)
    app, found = App(agents=agent, token="bench"), {}
    async with serving(app) as client:
        *_, asking, last = (await client.get(f"/api/sessions/{session.session_id}/calls")).json()["calls"]
        assert len(session.view.transcript) == 2 * steps
        ids = last | {"session_id": session.session_id, "line": 2 * steps - 1}
        tool_call = {"id": session.view.transcript.tool_calls()[-1].id, "call_id": asking["call_id"]}
        queries = {"tool-call": tool_call, "search": {"words": "thing"}}
        for route in iter_route_contexts(app.routes):
            names = set(re.findall(r"\{(\w+)\}", route.path))
            # A sub-agent's routes are the session's own, and a stored image is one file.
            if "GET" not in route.methods or "session_id" not in names or names & {"agent_id", "key"}:
                continue
            address, times = route.path.format(**ids), []
            for _ in range(repeats):
                began = time.process_time()
                status, size = await fetch(client, address, queries.get(address.rpartition("/")[2]))
                times.append(time.process_time() - began)
            found[route.path] = status, size, min(times)
    return found


async def main():
    too_fast = []
    gc.disable()  # its pauses would fall on one route or another
    for shape, runs in SHAPES.items():
        rows = []
        for steps in STEPS:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(await measure(folder, steps, runs(steps)))
            gc.collect()
        print(f"\n{shape:52}  size ratios  time ratios   at {STEPS[-1]:,} steps")
        for path in rows[0]:
            statuses, sizes, times = zip(*(row[path] for row in rows), strict=True)
            by_size, by_time = ([b / a for a, b in pairwise(each)] for each in (sizes, times))
            ratios = " ".join(f"{each:5.1f}" for each in (*by_size, *by_time))
            note = "" if set(statuses) == {200} else f"  (status {statuses[-1]})"
            name = path.replace("/sessions/{session_id}", "/S")
            print(f"{name:52} {ratios}  {sizes[-1] / 1000:8.1f} kB {times[-1] * 1000:5.0f} ms{note}")
            if max(by_size) > MOST_SIZE or max(by_time) > MOST_TIME:
                too_fast.append(f"{name} ({shape})")
    sys.exit(f"These grow faster than the session: {', '.join(too_fast)}" if too_fast else 0)


if __name__ == "__main__":
    asyncio.run(main())
