"""Jobs, with the rest of the product around them."""

import json

import pytest

from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel, call
from minimal_agent_plugins.environment.api import Environment
from tests.plugins.environment.support import all_die
from tests.support import results

ALLOWED = {"permissions": {"allow": ["run_shell"]}}
SLEEPS = "sleep 300 & echo $! > pids; wait"


def test_a_run_with_jobs_is_on_the_record_and_the_next_process_is_told(cli, model):
    model.add(
        call("run_shell", command="echo serving; sleep 300", background=True),
        call("run_shell", command="seq 40000"),
        "started",
        call("shell_job", id=2, search="20000"),
        "found",
    )
    session = json.loads(cli("run", "go", "--allow", "run_shell", "--json").stdout)["session_id"]
    assert cli("run", "again", "--session", session).stdout == "found\n"
    assert r"ended when the session was closed:\n1: echo serving" in str(model.requests[3])
    assert "20001" in results(model.requests[4])[-1]
    for check in ("verify", "replay"):
        done = cli("sessions", check, session)
        assert done.returncode == 0, done.stdout + done.stderr


async def test_a_sub_agents_job_ends_with_it(workspace):
    model = ScriptedModel(
        [
            call("spawn_agents", agents=[{"task": "serve"}]),
            call("run_shell", command=SLEEPS, background=True),
            call("run_shell", command="until [ -s pids ]; do sleep 0.02; done"),
            "serving",
            "done",
        ]
    )
    config = {**ALLOWED, "environment": {"sandbox": "none"}}
    agent = Agent(model.llm(), plugins=["shell", "subagents"], config=config, workspace_root=workspace)
    async with agent, await agent.create_session() as session:
        await agent.ask("go", session=session)
        await all_die([int((workspace / "pids").read_text())])


async def test_kept_output_has_no_secret_of_a_hidden_file(workspace):
    (workspace / ".env").write_text("DB_PASSWORD=hunter2-hunter2")
    (workspace / "log").write_text("x\n" * 20_000 + "with hunter2-hunter2\n" + "x\n" * 20_000)
    model = ScriptedModel(
        [call("run_shell", command="cat log"), call("shell_job", id=1, search="with "), "ok"]
    )
    agent = Agent(model.llm(), plugins=["shell"], config=ALLOWED, workspace_root=workspace)
    async with agent, await agent.create_session() as session:
        if not await (await session.provide(Environment)).sandboxed():
            pytest.skip("needs a full sandbox")
        await agent.ask("go", session=session)
    assert "with [secret withheld]" in model.requests[-1].messages[-1].text
    assert not any(
        b"hunter2" in file.read_bytes() for file in session.session_dir.rglob("*") if file.is_file()
    )
