"""Real processes that are killed half-way. The first runs the manual's example."""

import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from minimal_agent.testing import ModelServer
from tests.support import read_lines, stalled, until
from tests.test_docs import BLOCK, ROOT

pytest.importorskip("fastapi", reason="needs the extra 'server'")

# The scheduler's clock starts just before 9:00, on the same day each time.
AT_NINE = """
import itertools, time
from minimal_agent.cli import main
from minimal_agent_plugins.hooks.triggers import cron
nine, readings = (time.time() // 86400 + 1) * 86400 + 9 * 3600, itertools.count()
cron.time = lambda: nine - 0.1 if next(readings) < 2 else nine
main()
"""


@contextmanager
def serving(model):
    process = subprocess.Popen(
        [sys.executable, "-c", AT_NINE, "serve", "--port", "0"], env=os.environ | model.env
    )
    try:
        yield
    finally:
        process.kill()
        process.wait()


async def test_a_cron_job_fans_out_and_after_a_kill_repeats_no_finished_step(cli, workspace):
    for note, _, _, body in BLOCK.findall((ROOT / "docs/pipelines.md").read_text())[:2]:
        path = Path(note.removeprefix("file: "))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(body)
    assert cli("trust", "--yes").returncode == 0
    asked, killed = Counter(), threading.Event()

    def answer(request):
        task = re.search(r"Review this project's (\w+)", request["messages"][-1]["content"])
        asked[area := task[1] if task else "told"] += 1
        if area == "docs" and not killed.is_set():
            return stalled("{", killed)
        return json.dumps({"problem": f"weak {area}"})

    def finished():
        journals = workspace.glob(".minimal_agent/sessions/*/agents/*/journal.jsonl")
        return sum(path.read_text().count('"ended":') for path in journals)

    with ModelServer(answer) as model:
        with serving(model):
            await until(lambda: finished() == 2 and asked["docs"])
        killed.set()
        [session] = workspace.glob(".minimal_agent/sessions/[!.]*/")
        with serving(model):
            await until(lambda: "weak told" in (session / "messages.jsonl").read_text())
    assert asked == {"security": 1, "tests": 1, "docs": 2, "told": 1}
    [shown] = [json.dumps(each) for each in read_lines(session / "events.jsonl") if each["type"] == "present"]
    assert re.findall(r"\| (\w+) \| weak \1 \|", shown) == ["security", "tests", "docs"]
    assert cli("sessions", "verify", session.name).returncode == 0


async def test_a_killed_command_goes_on_in_its_session(cli, save, model, workspace):
    save("p", "steps: [{agent: One., name: one}, {agent: Two.}, {transform: one ~ result}]")
    killed = threading.Event()
    model.add("a", stalled("half", killed), "b")
    command = [sys.executable, "-m", "minimal_agent", "pipeline", "run", "p"]
    with subprocess.Popen(command, env=os.environ | model.env) as process:
        try:
            await until(lambda: len(model.requests) == 2)
        finally:
            process.kill()
            killed.set()
    [session] = workspace.glob(".minimal_agent/sessions/[!.]*/")
    assert cli("run", "--session", session.name).stdout == "ab\n"
