"""Hosts with settings from real files, and a clock that the test moves."""

import asyncio
import os
import sys
import time
from pathlib import Path

from minimal_agent import Agent
from minimal_agent.config import trust
from tests.support import read_lines


def settings(text, trusted=True):
    path = Path("minimal_agent.toml").resolve()
    if trusted:
        trust(path, text.encode())
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def agent(scripted, name=None):
    return Agent.from_config(name, llm=scripted.llm(), plugins=["composers", "triggers", "reload"])


def audited(live, kind):
    path = live.agent.session_manager.base_dir / live.session_id / "events.jsonl"
    return [line["payload"] for line in read_lines(path) if line["type"] == kind]


def notes(live):
    return [item.message.text.partition("\n")[2] for item in live.snapshot().queue]


async def started(program, model):
    """A Python program's process, once it has printed a line, and that line."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, env=os.environ | model.env, stdout=asyncio.subprocess.PIPE
    )
    return process, (await process.stdout.readline()).decode().strip()


class Clock:
    def __init__(self, monkeypatch, module, now=None):
        self.now = now or time.time()
        monkeypatch.setattr(module, "time", lambda: self.now)
        monkeypatch.setattr(module, "TICK_SECONDS", 0.005)
