"""The three ways in. Each works in processes of its own, in the current folder."""

import asyncio
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2
import psutil

COMMAND = str(Path(sys.executable).with_name("minimal-agent"))
TOKEN = "benchmark"
TICK = 0.005


class Measured(NamedTuple):
    output: str
    cpu: float
    wall: float
    stall: float | None = None
    """The longest that the event loop kept a timer waiting."""


def timed(work, cpu):
    used, began = cpu(), time.perf_counter()
    output = work()
    return Measured(output, cpu() - used, time.perf_counter() - began)


def ended_children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def family_cpu(pid):
    total, process = 0, psutil.Process(pid)
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def command(*arguments, stdin="", program=COMMAND):
    done = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True)
    return f"Status {done.returncode}: {done.stderr[-1000:]}" if done.returncode else done.stdout


@contextmanager
def cli():
    def measure(job):
        work = job.cli if callable(job.cli) else lambda: command(*job.cli, stdin=job.stdin)
        return timed(work, ended_children_cpu)

    yield measure


@contextmanager
def http():
    arguments, env = [COMMAND, "serve", "--port", "0"], os.environ | {"MINIMAL_AGENT_TOKEN": TOKEN}
    log = Path.home() / "serve.log"
    with log.open("w") as errors, subprocess.Popen(arguments, env=env, stderr=errors) as server:
        try:
            while "http://" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            link = next(word for word in log.read_text().split() if word.startswith("http://"))
            address, headers = f"http://{urlsplit(link).netloc}", {"authorization": f"Bearer {TOKEN}"}
            with httpx2.Client(base_url=address, headers=headers, timeout=300) as client:
                yield lambda job: timed(lambda: job.http(client), lambda: family_cpu(server.pid))
        finally:
            server.terminate()


@contextmanager
def python():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        pid = worker.submit(os.getpid).result()

        def measure(job):
            found = timed(lambda: worker.submit(_run, *job.python).result(), lambda: family_cpu(pid))
            output, stall = found.output
            return found._replace(output=output, stall=stall)

        yield measure


@cache
def _runner():
    return asyncio.Runner()


def _run(program, *arguments):
    async def watched():
        task, stall = asyncio.create_task(program(*arguments)), 0
        while not task.done():
            began = time.perf_counter()
            await asyncio.wait([task], timeout=TICK)
            stall = max(stall, time.perf_counter() - began - TICK)
        return str(task.result()), stall

    return _runner().run(watched())


INTERFACES = {"python": python, "cli": cli, "http": http}
