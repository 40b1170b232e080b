"""Other processes, and connections that fail at the worst moment."""

import subprocess
import sys
import time
from contextlib import contextmanager

_START = """
import asyncio, pathlib, sys
from minimal_agent_plugins.store.fleet.config import FleetConfig
from minimal_agent_plugins.store.fleet.postgres.database import Database
database = Database(FleetConfig(postgres=sys.argv[1], takeover_seconds=2))
"""


@contextmanager
def other_process(url, script):
    """Runs a script that has `database`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-u", "-c", _START + script, url], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


@contextmanager
def answers_lost(database, then=lambda: None):
    """Each piece of work commits, and then has its connection ended before it returns."""
    link, run, lost = database.link, database.link.run, []

    def losing(work, **options):
        def once(db):
            result = work(db)
            if work not in lost:
                lost.append(work)
                then()
                db.execute("SELECT pg_terminate_backend(pg_backend_pid())")
            return result

        return run(once, **options)

    link.run = losing
    try:
        yield
    finally:
        del link.run
