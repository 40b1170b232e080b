"""A fleet on this machine: throughput by workers, what a step and a session cost, and the takeover."""

import asyncio
import os
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

from minimal_agent.testing import Call, ModelServer, Reply
from minimal_agent_plugins.store.fleet.dev import Postgres, Temporal
from tests.plugins.store.fleet.cluster import Cluster

MODEL_SECONDS = 1.0
TURNS_PER_WORKER = 5
TAKEOVER_SECONDS = 10


def reply(request):
    """The task is "STEPS SECONDS"."""
    messages = [each for each in request["messages"] if each["role"] != "system"]
    steps, seconds = map(float, messages[0]["content"].split())
    time.sleep(seconds)
    return Reply("word " * 40, [Call("look")] if len(messages) // 2 + 1 < steps else [])


async def run_sessions(host, count, task):
    async def one():
        async with host.using((await host.create()).session_id) as live:
            await live.post(task)
            assert (await live.idle()).status == "completed"

    began = time.monotonic()
    await asyncio.gather(*(one() for _ in range(count)))
    return time.monotonic() - began


def cpu(processes):
    return sum(sum(each.cpu_times()[:4]) for each in processes)


def usage(workers, url):
    """CPU seconds by part, and the database's bytes."""
    family = psutil.Process().children(recursive=True)
    parts = {"worker": [psutil.Process(each.pid) for each in workers]}
    parts |= {name: [each for each in family if each.name() == name] for name in ("postgres", "temporal")}
    used = {name: cpu(processes) * 1000 for name, processes in parts.items()}
    # The model's threads are left out, and so are the front end's few in the pool.
    used["front end"] = time.thread_time() * 1000
    with psycopg.connect(url) as db:
        (size,) = db.execute("SELECT pg_total_relation_size('minimal_agent.chunks')").fetchone()
    return used | {"kB stored": size / 1000}


async def throughput(cluster, host):
    print(f"A model that takes {MODEL_SECONDS:g} s, 3 steps a session, {TURNS_PER_WORKER} turns a worker")
    workers, base = [], None
    for count in (1, 2, 4):
        workers += [cluster.worker() for _ in range(count - len(workers))]
        await run_sessions(host, count * TURNS_PER_WORKER * 2, "1 0.5")
        sessions = count * TURNS_PER_WORKER * 6
        rate = sessions * 3 / await run_sessions(host, sessions, f"3 {MODEL_SECONDS}")
        base = base or rate
        most = count * TURNS_PER_WORKER / MODEL_SECONDS
        print(
            f"  {count} workers: {rate:5.1f} steps/s, {rate / base:.2f}x one worker, "
            f"{rate / most:.0%} of the model's pace"
        )
    return workers


async def cost(host, workers, url):
    each = {}
    for steps in (1, 10):
        before = usage(workers, url)
        await run_sessions(host, 100, f"{steps} 0.1")
        each[steps] = {name: (value - before[name]) / 100 for name, value in usage(workers, url).items()}
    print("CPU in ms, for a session of one turn and for each step in it")
    for name in each[1]:
        step = (each[10][name] - each[1][name]) / 9
        print(f"  {name:10} {each[1][name] - step:6.1f} + {step:5.1f} a step")


async def takeover(cluster, host, workers, model):
    times = []
    for _ in range(3):
        for worker in workers[1:]:
            worker.terminate()
            await asyncio.to_thread(worker.wait)
        async with host.using((await host.create()).session_id) as live:
            calls = len(model.bodies)
            await live.post("1 8")
            while len(model.bodies) == calls:
                await asyncio.sleep(0.01)
            doomed, workers = workers[0], [await asyncio.to_thread(cluster.worker)]
            doomed.kill()
            killed = time.monotonic()
            while len(model.bodies) == calls + 1:
                await asyncio.sleep(0.01)
            times.append(time.monotonic() - killed)
            await live.idle()
    shown = ", ".join(f"{each:.1f}" for each in times)
    print(f"From a kill to the next model call, with takeover_seconds = {TAKEOVER_SECONDS}: {shown} s")


async def main(root):
    with (
        Postgres(root / "pg") as postgres,
        Temporal(root / "temporal") as temporal,
        ModelServer(reply) as model,
        Cluster(postgres.url, temporal.address, model.url) as cluster,
    ):
        cluster.configure(fleet={"turns_per_worker": TURNS_PER_WORKER, "takeover_seconds": TAKEOVER_SECONDS})
        async with cluster.front() as host:
            workers = await throughput(cluster, host)
            await cost(host, workers, postgres.url)
            await takeover(cluster, host, workers, model)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder
        (Path(folder) / "workspace").mkdir()
        os.chdir(Path(folder) / "workspace")
        asyncio.run(main(Path(folder)))
