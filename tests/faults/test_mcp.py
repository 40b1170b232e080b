"""MCP servers that misbehave."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent_plugins.mcp.servers import Servers
from tests.plugins.mcp.support import agent_with, offered, pids, plain, running, use
from tests.support import until

LAUNCHER = "import subprocess, sys; subprocess.Popen(sys.argv[1:])"


async def test_connections_close_out_of_order_and_from_other_tasks(scripted, caplog):
    agent = agent_with(scripted, a=plain(), b=plain())
    async with await agent.create_session() as session:
        await asyncio.create_task(use(agent, session, scripted, "a__search"))
        for connection in (await session.provide(Servers)).connections.values():
            await asyncio.create_task(connection.aclose())
        assert len(pids()) == 2 and not any(map(running, pids()))
        assert "found" in await use(agent, session, scripted, "b__search")
    assert not any(map(running, pids())) and not caplog.records


async def test_every_page_is_read_and_a_repeated_cursor_stops(scripted):
    await use(agent_with(scripted, a=plain()), None, scripted, "a__search")
    assert {"a__search", "a__die"} < offered(scripted) and len(offered(scripted)) == 5
    assert all(len(name) <= 64 and name.isidentifier() for name in offered(scripted))


async def test_a_launchers_child_that_ignores_eof_is_ended(scripted):
    command = [sys.executable, "-c", LAUNCHER, *plain("stubborn")["command"]]
    assert "found" in await use(agent_with(scripted, a={"command": command}), None, scripted, "a__search")
    await until(lambda: not any(map(running, pids())))


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "pass"])
async def test_no_server_outlives_a_program_that_is_killed_or_closes_nothing(end):
    program = f"""
import asyncio, os
from minimal_agent.testing import ScriptedModel
from tests.plugins.mcp.support import agent_with, plain, use
async def main():
    with ScriptedModel() as model:
        agent = agent_with(model, a=plain("stubborn"))
        print(await use(agent, await agent.create_session(), model, "a__search"), flush=True)
        {end}
asyncio.run(main())
"""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=60
    )
    assert "found" in done.stdout and done.stderr == ""
    await until(lambda: not any(map(running, pids())))


async def test_two_servers_may_have_a_tool_of_one_name(scripted):
    agent = agent_with(scripted, a=plain("first"), b=plain("second"))
    async with await agent.create_session() as session:
        assert "first" in await use(agent, session, scripted, "a__search")
        assert "second" in await use(agent, session, scripted, "b__search")


async def test_a_dead_server_is_restarted_and_no_call_is_repeated(scripted):
    agent = agent_with(scripted, a=plain())
    async with await agent.create_session() as session:
        await use(agent, session, scripted, "a__search")
        os.kill(pids()[0], signal.SIGKILL)
        await until(lambda: not running(pids()[0]))
        await asyncio.sleep(0.2)
        assert "found" in await use(agent, session, scripted, "a__search")
        result = await use(agent, session, scripted, "a__die")
        assert "out of memory" in result and "not repeated" in result
        assert "found" in await use(agent, session, scripted, "a__search")
    assert Path("calls").read_text().split() == ["search", "search", "die", "search"]


async def test_a_server_that_hangs_on_discovery_is_initialized(scripted):
    agent = agent_with(scripted, a=plain("deaf", connect_timeout=2))
    assert "found" in await use(agent, None, scripted, "a__search")


async def test_a_bad_server_costs_only_its_own_tools_and_says_why(scripted, caplog):
    agent = agent_with(
        scripted,
        chatty=plain("junk"),
        broken=plain("broken"),
        mute=plain("junk", "mute", connect_timeout=1),
        missing={"command": ["no-such-program"]},
    )
    async with await agent.create_session() as session:
        assert "found" in await use(agent, session, scripted, "chatty__search")
        assert {name.split("__")[0] for name in offered(scripted)} == {"chatty"}
    for why in ("no database", "did not answer within 1 s", "not MCP", "'no-such-program' was not found"):
        assert why in caplog.text


async def test_a_turn_goes_on_while_a_server_is_still_starting(scripted, caplog):
    scripted.add("Hello.")
    agent = agent_with(scripted, wait=0.3, a=plain("mute", connect_timeout=3600))
    assert (await agent.ask("Hi.")).text == "Hello."
    assert "Its tools join when it is ready" in caplog.text


async def test_a_failed_start_is_tried_again(scripted):
    agent = agent_with(scripted, a=plain("broken"))
    async with await agent.create_session() as session:
        servers = await session.provide(Servers)
        assert "no database" in (await servers.states())["a"]
        Path("mended").touch()
        assert "found" in await use(agent, session, scripted, "a__search")


async def test_a_call_that_hangs_times_out(scripted):
    result = await use(agent_with(scripted, a=plain(timeout=1)), None, scripted, "a__hang")
    assert "no answer within 1 s" in result
