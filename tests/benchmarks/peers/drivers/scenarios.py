"""One measurement, in the contender's own process: `python DRIVER SCENARIO`.

A driver gives `run` a class. It is built from a model's name and a folder to save in, or None. Each call of
its `answer` or `chunks` is a new session. It prints JSON: CPU and wall seconds for each unit of work.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

URL, KEY = os.environ["MODEL_URL"], "none"
VARIANT = os.environ["VARIANT"]
PROMPT, TASK, MAX_STEPS = "Use the tools.", "Begin.", 10_000
DESCRIPTION = "Multiply two numbers."
RESULT_BYTES = 1024
calls = 0


def functions():
    def named(name):
        async def function(x: int, y: int) -> str:
            global calls
            calls += 1
            return f"{x * y} ".ljust(RESULT_BYTES, "z")

        function.__name__ = function.__qualname__ = name
        function.__doc__ = DESCRIPTION
        return function

    return [named(f"tool_{number}") for number in range(10)]


class Contender:
    async def open(self):
        return self

    async def close(self):
        """Untimed."""


async def timed(work):
    cpu, wall = time.process_time(), time.perf_counter()
    result = await work()
    return time.process_time() - cpu, time.perf_counter() - wall, result


def check(answers, steps, before):
    """Every tool ran, and the model was sent every result."""
    assert calls - before == steps * len(answers), calls - before
    for answer in answers:
        results, size = map(int, re.findall(r"\d+", answer))
        assert results == steps and size > steps * RESULT_BYTES, answer


async def loop(kind, steps, saving):
    with tempfile.TemporaryDirectory() as folder:
        contender = await kind(f"tools-{steps}", folder if saving else None).open()
        before = calls
        cpu, wall, answer = await timed(contender.answer)
        await contender.close()
        check([answer], steps, before)
        assert not saving or sum(p.stat().st_size for p in Path(folder).rglob("*")) > steps * RESULT_BYTES
    return cpu / steps, wall / steps


async def stream(kind, pace, words):
    contender = await kind(f"{pace}-{words}", None).open()
    cpu, wall, count = await timed(contender.chunks)
    await contender.close()
    assert count == words, count
    return cpu / words, wall / words


async def measure(kind, scenario, size):
    if scenario == "cold":
        contender = await kind("tools-1", None).open()
        check([await contender.answer()], 1, 0)
        used = time.process_time(), time.time() - float(os.environ["STARTED"])
        await contender.close()
        return used
    if scenario == "concurrent":
        contender = await kind("tools-5-50", None).open()
        await contender.answer()
        before = calls
        cpu, wall, answers = await timed(lambda: asyncio.gather(*(contender.answer() for _ in range(size))))
        await contender.close()
        check(answers, 5, before)
        return cpu, wall
    if scenario in ("burst", "paced"):
        await stream(kind, scenario, 100)
        results = [await stream(kind, scenario, size) for _ in range(3 if scenario == "burst" else 1)]
    else:
        await loop(kind, 20, scenario == "durable")
        results = [await loop(kind, size, scenario == "durable") for _ in range(7 if size <= 20 else 1)]
    return sorted(results)[len(results) // 2]


def run(kind):
    scenario, _, size = sys.argv[1].partition("-")
    cpu, wall = asyncio.run(measure(kind, scenario, int(size or 0)))
    # ru_maxrss would count the parent's memory too.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    print(json.dumps({"cpu": cpu, "wall": wall, "mb": peak}))
