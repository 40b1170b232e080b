"""A process that has used an agent and then forks, as multiprocessing and gunicorn do."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from minimal_agent.config import user_dir

SCRIPT = """
import asyncio, os, signal, sys
from minimal_agent import LLM, Agent
from minimal_agent_plugins._shared.templates.api import render

agent = Agent(LLM.from_config(), config={config})
loop = asyncio.new_event_loop()  # left open, with its connections, as a server's would be

async def work(word):
    assert await render("{{{{ word }}}}", {{"word": word}}) == word
    return (await agent.ask(word)).text

print(loop.run_until_complete(work("parent")), flush=True)
for _ in range(2):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        print(asyncio.run(work("child")), flush=True)
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
print(loop.run_until_complete(work("parent")), flush=True)
"""


@pytest.mark.parametrize("config", [{}, {"budget": {"daily_tokens": 10_000_000}}])
def test_children_and_parent_go_on_and_each_call_is_counted_once(model, monkeypatch, config):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    model.add("1", "2", "3", "4")
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT.format(config=config)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.stdout.split(), done.stderr) == (["1", "2", "3", "4"], "")
    with closing(sqlite3.connect(user_dir() / "ledger.sqlite")) as ledger:
        assert ledger.execute("SELECT sum(calls) FROM spend").fetchone() == (4,)
