"""Worker and server processes on real Temporal and PostgreSQL."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from minimal_agent_plugins.server.live.api import Host, runner_of
from tests.plugins.store.fleet import shop

SHOP = "tests.plugins.store.fleet.shop"
TOKEN = "fleet-token"


class Cluster:
    def __init__(self, database_url, temporal_address, model_url):
        self.task_queue = f"test-{secrets.token_hex(4)}"
        self.processes = []
        self._settings = {
            "fleet": {
                "postgres": database_url,
                "temporal": temporal_address,
                "task_queue": self.task_queue,
                "takeover_seconds": 3,
            },
            "llm": {"backend": "localhost", "base_url": model_url, "model": "scripted"},
        }
        self.configure()

    def configure(self, **tables):
        for name, values in tables.items():
            self._settings.setdefault(name, {}).update(values)
        path = Path.home() / ".minimal_agent/config.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            "".join(
                f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
                for name, values in self._settings.items()
            )
        )

    def start(self, *args):
        log = Path.home() / f"process-{len(self.processes)}.log"
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[4]), "MINIMAL_AGENT_TOKEN": TOKEN}
        with log.open("w") as file:
            process = subprocess.Popen([sys.executable, *args], stdout=file, stderr=file, env=env)
        process.log = log
        self.processes.append(process)
        return process

    def worker(self, app="agent", *, wait=True):
        """With `app=None`, it runs the agents of the settings."""
        process = self.start("-m", "minimal_agent", "worker", *(["--app", f"{SHOP}:{app}"] if app else []))
        if wait:
            said(process, "Working on")
        return process

    def serve(self, app="agent"):
        """A client of a new server."""
        code = f"from minimal_agent import App; from {SHOP} import {app} as a; App(agents=a).serve(port=0)"
        process = self.start(*(["-c", code] if app else ["-m", "minimal_agent", "serve", "--port", "0"]))
        url = said(process, r"http://[\d.:]+")
        client = httpx.AsyncClient(base_url=url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=60)
        client.process = process
        return client

    @asynccontextmanager
    async def front(self, **options):
        """A front end in this process."""
        agents = {"default": shop.make(**options)}
        async with Host(agents, runner=runner_of(agents)) as host:
            yield host

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.send_signal(signal.SIGKILL)
            process.wait()


def said(process, pattern):
    deadline = time.monotonic() + 90
    while not (found := re.search(pattern, process.log.read_text())):
        assert process.poll() is None and time.monotonic() < deadline, process.log.read_text()
        time.sleep(0.05)
    return found[0]


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []
