"""8 processes, each with 10 sub-agents, race for one cap. The server keeps its own count."""

import json
import subprocess
import sys
import threading

import pytest

from minimal_agent.testing import Call, ModelServer, Reply

CAP, INPUT_PRICE, OUTPUT_PRICE = 1.0, 1, 10
WORKER = f"""
import asyncio, sys
from minimal_agent import LLM, Agent, tool
from minimal_agent.tools.builtin import SpawnAgents

@tool(read_only=True)
async def work() -> str:
    "Work."
    return "ok"

async def main():
    prices = dict(input_usd_per_mtok={INPUT_PRICE}, output_usd_per_mtok={OUTPUT_PRICE}, max_output_tokens=500)
    llm = LLM(sys.argv[2], backend="localhost", base_url=sys.argv[1], settings=prices)
    agent = Agent(llm, [work, SpawnAgents()], max_turns=100, config=dict(budget=dict(agent_usd={CAP})))
    while (await agent.ask("go")).status != "limit":
        pass

asyncio.run(main())
"""


@pytest.mark.parametrize("victims", [0, 3])
def test_racing_processes_use_the_cap_and_never_pass_it(victims):
    bill, children, workers = [], set(), {}
    all_started = threading.Barrier(8)

    def answer(request):
        name = request["model"]
        # The dearest that a server could be: a token for each byte of text, and all of the output limit.
        sent, got = len(json.dumps(request["messages"], separators=(",", ":"))), request["max_tokens"]
        bill.append((sent * INPUT_PRICE + got * OUTPUT_PRICE) / 1e6)
        if any(each["function"]["name"] == "spawn_agents" for each in request["tools"]):
            if len(bill) <= 8:
                all_started.wait(60)
            tasks = [{"task": f"task {i}"} for i in range(10)]
            return Reply(calls=[Call("spawn_agents", {"agents": tasks})], usage=(sent, got))
        children.add(name)
        if int(name) < victims:
            workers[name].kill()  # billed, and never settled
        return Reply(calls=[Call("work")], usage=(sent, got))

    with ModelServer(answer) as server:
        for name in map(str, range(8)):
            workers[name] = subprocess.Popen([sys.executable, "-c", WORKER, server.url, name])
        try:
            codes = [each.wait(100) for each in workers.values()]
        finally:
            for each in workers.values():
                each.kill()
    print(f"${sum(bill):.4f} in {len(bill)} calls")
    assert codes == [-9 if int(name) < victims and name in children else 0 for name in workers]
    assert len(children) > 4 and (-9 in codes) == bool(victims)
    assert (0 if victims else 0.8 * CAP) < sum(bill) <= CAP
