"""How much of each request a provider's cache could serve: `python -m tests.benchmarks.prefix`.

One session of 5 runs and 50 steps, with the standard plugins and default sources, in a git
repository whose status changes in every run. Each run is a new agent, as on the command line.
"""

import asyncio
import os
import subprocess
import tempfile
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

from minimal_agent import Agent
from minimal_agent.plugins import shared_prefix
from minimal_agent.testing import ModelServer, call


async def play(model):
    session_id = None
    for run in range(5):
        model.add(*[call("read_file", file_path=f"f{step}.txt") for step in range(8)])
        model.add(call("write_file", file_path="f0.txt", content=f"{run} " * 500), f"Done with part {run}.")
        agent = Agent.from_config(llm=model.llm(), plugins=["standard"])
        result = await agent.ask(f"Do part {run}.", session=session_id, permission_callback=lambda *_: True)
        session_id = result.session_id


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ModelServer() as model:
        Path("AGENTS.md").write_text("Keep changes small.\n" * 20)
        for step in range(8):
            Path(f"f{step}.txt").write_text(os.urandom(512).hex())
        subprocess.run(
            "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm First",
            shell=True,
            check=True,
        )
        asyncio.run(play(model))
    repeated = sum(shared_prefix(list(old), list(new)) for old, new in pairwise(model.bodies))
    print(
        f"{len(model.bodies)} requests: {repeated / sum(map(len, model.bodies)):.1%} of their "
        "bytes repeat the previous prefix"
    )


if __name__ == "__main__":
    main()
