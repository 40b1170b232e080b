"""The three ways in. Each works in processes of its own, in the current folder."""

import asyncio
import gc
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


class Stall(NamedTuple):
    """In seconds."""

    longest: float = 0
    """That the event loop kept a timer waiting."""
    own: float = 0
    """The same, with the time in Python's garbage collector taken from each wait."""


class Measured(NamedTuple):
    output: str
    cpu: float
    wall: float
    stall: Stall | None = None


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
    marks = []

    def count(phase, _):
        marks.append(time.perf_counter())

    async def watched():
        task, stall = asyncio.create_task(program(*arguments)), Stall()
        while not task.done():
            began = time.perf_counter()
            await asyncio.wait([task], timeout=TICK)
            late = time.perf_counter() - began - TICK
            collecting = 0
            while len(marks) >= 2:  # a start and a stop
                start, stop = marks.pop(0), marks.pop(0)
                collecting += max(0, stop - max(start, began))
            stall = Stall(max(stall.longest, late), max(stall.own, late - collecting))
        return str(task.result()), stall

    gc.callbacks.append(count)
    try:
        return _runner().run(watched())
    finally:
        gc.callbacks.remove(count)


INTERFACES = {"python": python, "cli": cli, "http": http}
