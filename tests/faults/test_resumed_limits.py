"""A turn that is taken up again is no less confined than when it began, and `chat` runs none unseen."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from minimal_agent import Agent, SessionManager
from minimal_agent.live import Host
from minimal_agent.testing import ModelServer, Reply, call
from tests.support import read_lines, results, stalled, until
from tests.terminal import Terminal

PRICES = "[llm]\ninput_usd_per_mtok = 0.001\noutput_usd_per_mtok = 1\n"
AUTO = {"permissions": {"mode": "auto"}}


@pytest.fixture
def asked():
    return []


@pytest.fixture
def model(workspace, asked, monkeypatch):
    """It stalls at its first call. Then it writes a file, or lists files for ten turns."""

    def answer(request):
        asked.append(request)
        task = [each["content"] for each in request["messages"] if each["role"] == "user"]
        if len(asked) == 1:
            return stalled("Let me see")
        if request.get("tool_choice") == "none":
            return "Out of turns."
        if "Look." in task[0] and len(results(request)) < 10:
            return call("glob", pattern=f"*.{len(asked)}")
        if request["messages"][-1]["role"] == "tool":
            return Reply(f"Result: {results(request)[-1]}")
        return call("write_file", file_path="a", content="x")

    with ModelServer(answer) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def only_session():
    [meta] = SessionManager().list_sessions()
    return meta.session_id


async def interrupted(asked, task, config, **arguments):
    async with Host({"default": Agent.from_config(config=config, **arguments)}) as host:
        live = await host.create()
        await live.post(task)
        await until(lambda: asked)
    return live.session_id


async def served(session_id, config, then=None):
    """As `serve` takes a turn up: nobody names the session."""
    async with Host({"default": Agent.from_config(config=config)}, interactive=False) as host:
        live = await host.open(session_id)
        result = await live.idle()
        if then:
            await live.post(then)
            result = await live.idle()
        return result


@pytest.mark.parametrize(
    ("began", "refusal"),
    [
        ({"mode": "read-only"}, "--mode ask"),
        ({}, "--allow write_file"),
        ({"mode": "auto", "tools_deny": ["write_*"]}, "permissions.tools_deny"),
        ({"mode": "auto", "deny": [{"path": "a"}]}, "permissions.deny"),
        ({"mode": "auto", "ask": ["write_file"]}, "permissions.ask"),
    ],
)
async def test_a_server_keeps_the_turns_permissions(model, asked, workspace, began, refusal):
    result = await served(await interrupted(asked, "Write.", {"permissions": began}), AUTO)
    assert not (workspace / "a").exists()
    assert refusal in result.text and "The turn began under that limit" in result.text


@pytest.mark.parametrize(("today", "written"), [(AUTO, True), ({}, False)])
async def test_todays_mode_holds_if_it_is_tighter(model, asked, workspace, today, written):
    await served(await interrupted(asked, "Write.", AUTO), today)
    assert (workspace / "a").exists() == written


async def test_a_new_message_is_under_todays_settings(model, asked, workspace):
    session_id = await interrupted(asked, "Write.", {"permissions": {"mode": "read-only"}})
    await served(session_id, AUTO, then="Now write.")
    assert (workspace / "a").exists()


async def test_a_plugin_that_was_left_out_stays_out(model, asked):
    await served(await interrupted(asked, "Write.", AUTO, plugins=["-shell"]), AUTO, then="Again.")
    offered = ["run_shell" in [tool["function"]["name"] for tool in each["tools"]] for each in asked]
    assert offered == [False, False, False, True, True]


async def test_a_server_keeps_the_turn_limit(model, asked):
    result = await served(await interrupted(asked, "Look.", {"max_turns": 2}), {"max_turns": 50})
    assert len(results(asked[-1])) == 2
    assert "max_turns = 2" in result.reason and "--max-turns" in result.reason


async def test_a_killed_run_keeps_its_cap_until_a_flag_lifts_it(cli, model, asked, workspace):
    (workspace / "minimal_agent.toml").write_text(PRICES)
    assert cli("trust", "--yes").returncode == 0
    command = [sys.executable, "-m", "minimal_agent", "run", "Look.", "--max-cost", "0.001"]
    with subprocess.Popen(command, env=os.environ, stdin=subprocess.DEVNULL) as process:
        try:
            await until(lambda: asked)
        finally:
            process.kill()
    plain = json.loads(cli("run", "--session", only_session(), "--json").stdout)
    assert (plain["status"], len(asked)) == ("limit", 1)
    assert "budget.run_usd = 0.001" in plain["reason"]
    assert f"run --session {only_session()} --max-cost" in plain["reason"]
    lifted = json.loads(cli("run", "--session", only_session(), "--json", "--max-cost", "1").stdout)
    assert lifted["status"] == "completed"


async def test_a_cancelled_turn_keeps_its_mode(model, asked, workspace, monkeypatch):
    async with Agent.from_config(config={"permissions": {"mode": "read-only"}}) as agent:
        turn = asyncio.create_task(agent.ask("Write.", stream=True))
        await until(lambda: asked)
        turn.cancel()
        await asyncio.wait([turn])
    monkeypatch.setenv("MINIMAL_AGENT_PERMISSIONS__MODE", "auto")
    async with Agent.from_config() as agent:
        assert "read-only" in (await agent.ask(None, session=only_session())).text
    assert not (workspace / "a").exists()


@pytest.mark.parametrize(("config", "records"), [({}, 0), (AUTO, 1)])
async def test_only_a_change_is_journaled(model, asked, config, records):
    session_id = await interrupted(asked, "Write.", config)
    await served(session_id, config, then="Again.")
    journal = read_lines(SessionManager().base_dir / session_id / "journal.jsonl")
    assert sum(each["type"] == "turn.terms" for each in journal) == records


@pytest.mark.parametrize("named", [False, True])
async def test_chat_leaves_a_turn_until_it_is_opened(model, asked, workspace, named):
    session_id = await interrupted(asked, "Write.", {"permissions": {"mode": "read-only"}})
    with Terminal(model.env, "chat", "--mode", "auto") as terminal:
        terminal.see(f"Left unfinished: {session_id}")
        terminal.see("scripted")
        terminal.type("\x04")
        terminal.see("To go on: minimal-agent")
        terminal.process.wait(30)
    assert len(asked) == 1
    with Terminal(model.env, "chat", "--mode", "auto", *(["--session", session_id] * named)) as terminal:
        if not named:
            terminal.see(f"Left unfinished: {session_id}")
            terminal.see("scripted")
            terminal.type(f"/sessions {session_id}\r")
        terminal.see("Result:")
    assert (workspace / "a").exists() == named
