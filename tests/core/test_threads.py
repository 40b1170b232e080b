import asyncio
import contextvars
import subprocess
import sys
import threading

from minimal_agent._values.threads import THREADS, Threads
from minimal_agent.plugins import off_loop


async def test_work_sees_its_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("mine")
    assert await off_loop(variable.get) == "mine"


async def test_blocked_work_does_not_hold_up_other_work():
    together = threading.Barrier(8)
    places = await asyncio.gather(*(off_loop(together.wait, 30) for _ in range(8)))
    assert sorted(places) == list(range(8))


def test_jobs_past_the_limit_wait_for_a_thread_and_all_run():
    pool, go, ran = Threads(), threading.Event(), []
    for _ in range(3 * THREADS):
        pool.submit(lambda: go.wait() and ran.append(threading.get_ident()))
    go.set()
    pool.finish()
    assert len(ran) == 3 * THREADS and len(set(ran)) <= THREADS


def test_a_program_ends_only_after_its_work():
    program = """
import atexit, threading
from minimal_agent._values.threads import shared_threads
ending = threading.Event()
atexit.register(ending.set)
shared_threads().submit(lambda: ending.wait() and not threading.Event().wait(0.1) and print("done"))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "done\n"
