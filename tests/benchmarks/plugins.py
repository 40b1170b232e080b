"""What discovery and wiring cost: `python -m tests.benchmarks.plugins`."""

import asyncio
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

from minimal_agent import Agent, Context
from minimal_agent.testing import PluginSite, ScriptedModel

TIMED = """
import sys, time
from importlib_metadata import entry_points
from minimal_agent.plugins import select
began = time.process_time()
{}
print(time.process_time() - began)
assert not [name for name in sys.modules if name.startswith("idle")]
"""


def cpu(statement):
    return float(subprocess.check_output([sys.executable, "-c", TIMED.format(statement)]))


async def wiring(agent, rounds=500):
    began = time.process_time()
    for _ in range(rounds):
        scope = Context().scope
        agent.new_context(scope)
        await scope.wiring.start()
        await scope.aclose()
    return (time.process_time() - began) / rounds


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with PluginSite(Path(folder, "site")) as site:
            for number in range(100):
                site.install(f"idle{number}", "")
            pairs = [
                (cpu("list(entry_points(group='minimal_agent'))"), cpu("select(['standard'])"))
                for _ in range(9)
            ]
        bare, ours = (median(times) for times in zip(*pairs, strict=True))
        print(f"discovery, 100 unselected plugins: {ours * 1000:.1f} ms, {ours / bare:.2f} times a bare scan")
        base, standard = (
            Agent(ScriptedModel().llm(), plugins=[name], workspace_root=folder)
            for name in ("base", "standard")
        )
        asyncio.run(wiring(standard, 5))
        cheap, full = asyncio.run(wiring(base)), asyncio.run(wiring(standard))
        print(f"wiring a standard session: {full * 1000:.2f} ms, {full / cheap:.1f} times a base one")


if __name__ == "__main__":
    main()
