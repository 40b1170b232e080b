"""The product's commands and readers, with only a setting changed."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from minimal_agent import Agent, App, SessionManager, find_agent_scope, run_summaries, tool
from minimal_agent.audit import Source
from minimal_agent.cli import main
from minimal_agent.testing import call
from minimal_agent_plugins.store.fleet.dev import is_free
from tests.plugins.store.fleet.servers import wait_until
from tests.support import results

VARIABLE = "MINIMAL_AGENT_FLEET__POSTGRES"


@pytest.fixture(autouse=True)
def settings(workspace, model, database_url, monkeypatch):
    for name, value in {**model.env, VARIABLE: database_url}.items():
        monkeypatch.setenv(name, value)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output if status else result.stdout


def recorded(model):
    """A session with a changed file, an offloaded result, a memory and a sub-agent."""
    Path("big.txt").write_text("".join(f"line {n} {'x' * 90}\n" for n in range(900)))
    model.add(
        call("write_file", file_path="made.txt", content="made"),
        call("read_file", file_path="big.txt"),
        call("remember", name="note", description="A note", content="Keep it."),
        call("spawn_agents", agents=[{"task": "Help."}]),
        "Helped \x00.",
        "Done.",
    )
    return asyncio.run(Agent.from_config().ask("Go.", permission_callback=lambda *_: True)).session_id


def contents(workspace):
    return {p.relative_to(workspace): p.read_bytes() for p in workspace.rglob("*") if p.is_file()}


def test_every_sessions_command_works(model, workspace):
    session_id = recorded(model)
    folder = SessionManager.from_config().base_dir / session_id
    assert sorted(each.name for each in folder.iterdir()) == [".gitignore", ".in-store", "state"]
    assert folder.stat().st_mode & 0o077 == 0
    assert not (workspace / ".minimal_agent/memory").exists()
    assert session_id in run("sessions", "list")
    assert "Helped" in run("sessions", "show", session_id)
    assert "6 of 6 calls verified, in 2 agent(s)" in run("sessions", "verify", session_id)
    assert json.loads(run("budget", "--json"))["total"]["calls"] == 6
    assert not (Path.home() / ".minimal_agent/ledger.sqlite").exists()
    run("sessions", "replay", session_id)
    run("sessions", "fork", session_id)
    (fork,) = {each["session_id"] for each in json.loads(run("sessions", "list", "--json"))} - {session_id}
    assert json.loads(run("sessions", "show", fork, "--json"))["messages"][-1]["content"] == "Done."
    assert Path("made.txt").exists()
    run("sessions", "rewind", session_id, "--to-run", "1", "--yes")
    assert not Path("made.txt").exists()
    run("sessions", "delete", session_id, fork, "--yes")
    assert (json.loads(run("sessions", "list", "--json")), folder.exists()) == ([], False)


async def test_offloaded_results_are_read_back_by_a_later_run(model):
    @tool
    def long() -> str:
        return "".join(f"line {number}\n" for number in range(50_000))

    agent = Agent(Agent.from_config().llm, [long])
    model.add(call("long"), "Kept.", call("read_result", id="r1", search="line 25001"), "Read.")
    session_id = (await agent.ask("Go.")).session_id
    await agent.ask("Again.", session=session_id)
    kept, read = results(model.requests[-1])
    assert "line 25001" in read and "line 25001" not in kept
    assert agent.session_manager.records(session_id).names("data")


def test_the_audit_readers_take_a_folder_as_they_do_with_files(model):
    folder = SessionManager.from_config().base_dir / recorded(model)
    assert [each.calls for each in run_summaries(folder)] == [5]
    (child,) = Source.of(folder).children()
    assert [each.calls for each in run_summaries(find_agent_scope(folder, child.directory.name))] == [1]


def test_the_web_routes_read_it(model):
    session_id = recorded(model)
    app = App(agents=Agent.from_config(), token="t")
    with TestClient(app, headers={"authorization": "Bearer t"}) as client:
        assert client.post("/api/sessions").status_code == 201
        assert len(client.get("/api/sessions").json()["sessions"]) == 2
        first = client.get(f"/api/sessions/{session_id}/calls").json()["calls"][0]
        assert client.get(f"/api/sessions/{session_id}/calls/{first['call_id']}").json()["verified"]
        for page in ("status", f"calls/{first['call_id']}"):
            assert client.get(f"/ui/sessions/{session_id}/{page}").status_code == 200
        assert client.delete(f"/api/sessions/{session_id}").status_code == 204
        assert client.get(f"/api/sessions/{session_id}").status_code == 404


def test_it_works_without_the_plugins_whose_records_it_can_keep(model, cli):
    model.add("Fine.")
    assert cli("run", "Go.", "--plugins", "base,-budget,-permissions,-store").stdout == "Fine.\n"


def test_a_session_goes_to_postgres_and_back_byte_for_byte(model, database_url, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    session_id = recorded(model)
    files = SessionManager.from_config()
    before = contents(folder := files.base_dir / session_id)
    monkeypatch.setenv(VARIABLE, database_url)
    assert run("sessions", "copy", "--all", "--to", "postgres") == f"Copied {session_id}.\n"
    assert run("sessions", "copy", "--all", "--to", "postgres") == ""
    for to in ("postgres", "files"):
        assert "already in" in run("sessions", "copy", session_id, "--to", to, status=1)
    files.delete_session(session_id)
    assert files.list_sessions() == []
    assert "6 of 6 calls verified" in run("sessions", "verify", session_id)
    run("sessions", "copy", session_id, "--to", "files")
    run("sessions", "delete", session_id, "--yes")
    assert contents(folder) == before


def test_a_session_that_runs_or_holds_a_link_is_not_copied(model, database_url, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    model.add("Fine.")
    agent = Agent.from_config()
    records = agent.session_manager.records(session_id := asyncio.run(agent.ask("Go.")).session_id)
    monkeypatch.setenv(VARIABLE, database_url)
    lease = records.lease()
    assert "in use" in run("sessions", "copy", session_id, "--to", "postgres", status=1)
    lease.release()
    (records.directory / "zz").symlink_to("session.json")
    assert "no plain file" in run("sessions", "copy", session_id, "--to", "postgres", status=1)
    assert json.loads(run("sessions", "list", "--json")) == []


def test_no_command_shows_the_password(database_url, postgres):
    shown = run("config") + run("config", "--json") + run("doctor")
    assert "fleet.postgres" in shown and f"at 127.0.0.1:{postgres.port}, migrated" in shown
    assert (postgres.folder / "cluster/password").read_text() not in shown


def test_with_the_database_down_a_command_says_so_in_one_line(postgres):
    postgres.stop()
    expected = f"Error: PostgreSQL at 127.0.0.1:{postgres.port} cannot be used: Connection refused.\n"
    assert run("sessions", "list", status=1) == expected


def test_doctor_tells_a_missing_worker_from_a_missing_namespace(temporal, monkeypatch):
    monkeypatch.setenv("MINIMAL_AGENT_FLEET__TEMPORAL", temporal.start().address)
    monkeypatch.setenv("MINIMAL_AGENT_FLEET__TASK_QUEUE", "unpolled")
    assert "No worker polls" in run("doctor")
    monkeypatch.setenv("MINIMAL_AGENT_FLEET__NAMESPACE", "absent")
    assert "absent" in run("doctor", status=1)


def test_one_command_runs_a_fleet_that_others_can_join_until_ctrl_c(temporal, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "is in use" in run("fleet", "dev", "--port", str(port), status=2)
    command = [sys.executable, "-m", "minimal_agent", "fleet", "dev", "--workers", "1", "--port", str(port)]
    folder = Path.home() / ".minimal_agent/fleet"

    def listens():
        assert fleet.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(command, env={**os.environ, "MINIMAL_AGENT_TOKEN": "t"}) as fleet:
        try:
            wait_until(listens, seconds=90)
            url, headers = f"http://127.0.0.1:{port}/api/sessions", {"authorization": "Bearer t"}
            session_id = httpx2.post(url, headers=headers, trust_env=False, timeout=30).json()["session_id"]
            for line in (folder / "env").read_text().splitlines():
                monkeypatch.setenv(*line.removeprefix("export ").split("=", 1))
            assert session_id in run("sessions", "list")
            wait_until(lambda: "1 worker(s)" in run("doctor"))
        finally:
            fleet.send_signal(signal.SIGINT)
    assert fleet.returncode == 130
    assert (folder / "env").stat().st_mode & 0o077 == 0
    assert [is_free(int(each.read_text())) for each in folder.glob("*.port")] == [True, True]
    assert is_free(port)


def test_sessions_and_memories_follow_a_renamed_project_and_not_a_copy(model, workspace, monkeypatch, cli):
    session_id = recorded(model)
    monkeypatch.chdir(shutil.copytree(workspace, workspace.with_name("copy")))
    assert session_id not in cli("sessions", "list").stdout
    monkeypatch.chdir(workspace.rename(workspace.with_name("renamed")))
    model.add("Still here.")
    assert cli("run", "Again.", "--session", session_id).stdout == "Still here.\n"
    assert "A note" in json.dumps(model.requests[-1]["messages"][0]) + str(model.requests[-1]["messages"][-1])
