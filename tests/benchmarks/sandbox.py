"""What the sandbox adds to a command: `python -m tests.benchmarks.sandbox`.

The median of 40 runs of `true`, taking turns with the host, in a git repository with a .env file.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from minimal_agent import ToolContext
from minimal_agent_plugins.environment.api import Capture, EnvironmentConfig, ReadableFolders
from minimal_agent_plugins.environment.confined import ConfinedEnvironment
from minimal_agent_plugins.environment.sandbox.choice import AUTO, fault

LIMIT_MS = 15


async def measure(root):
    times = {name: [] for name in ("none", *AUTO) if name == "none" or not fault(name)}
    async with AsyncExitStack() as stack:
        environments = {
            name: await stack.enter_async_context(
                ConfinedEnvironment(ToolContext().session, ReadableFolders(), EnvironmentConfig(sandbox=name))
            )
            for name in times
        }
        for _ in range(41):
            for name, environment in environments.items():
                start = time.perf_counter()
                assert await environment.run(root, ["true"], timeout=20, stdout=Capture(100)) == 0
                times[name].append((time.perf_counter() - start) * 1000)
    return times


def main():
    worst = 0
    for files in (0, 5000):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            subprocess.run(["git", "init", "-q", folder], check=True)
            (root / ".env").touch()
            for number in range(files):
                path = root / f"package{number // 200}/module{number // 10}/file{number}.py"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            times = asyncio.run(measure(root))
        host = median(times.pop("none")[1:])
        for name, (first, *rest) in times.items():
            added = median(rest) - host
            worst = max(worst, added)
            print(
                f"{files} files, {name}: +{added:.1f} ms on the host's {host:.1f} ms "
                f"({median(rest) / host:.1f}x); first command {first:.0f} ms"
            )
    return int(worst >= LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
