"""A process that dies under `ask`, between the answer and the end of the run."""

import subprocess
import sys

import pytest

from minimal_agent import Agent
from minimal_agent.live import Host
from tests.support import read_lines

CONFIG = {"hooks": {"rules": [{"on": "turn_end", "exec": ["sh", "-c", "cat >> ends.jsonl"]}]}}
DIES = f"""
import asyncio, os
from minimal_agent import LLM, Agent, Message, Role

async def main():
    agent = Agent(LLM.from_config(), plugins=["hooks"], config={CONFIG!r}, workspace_root=".")
    session = await agent.create_session()
    print(session.session_id, flush=True)
    session.context.add(Message(role=Role.USER, content="First?"))
    async for _ in agent.run(session.context):
        os._exit(9)

asyncio.run(main())
"""


@pytest.mark.parametrize("opened_by_a_host", [False, True])
async def test_its_turn_end_comes_once(model, workspace, monkeypatch, opened_by_a_host):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    model.add("One.", "Two.", "Three.")
    id = subprocess.run([sys.executable, "-c", DIES], capture_output=True, text=True).stdout.strip()
    assert not (workspace / "ends.jsonl").exists()
    agent = Agent(model.llm(), plugins=["hooks"], config=CONFIG, workspace_root=workspace)
    if opened_by_a_host:
        async with Host({"default": agent}, background=False) as host:
            await (await host.open(id)).idle()
        assert len(read_lines(workspace / "ends.jsonl")) == 1
    await agent.ask("Second?", session=id)
    await agent.ask("Third?", session=id)
    ends = [(end["status"], end["text"]) for end in read_lines(workspace / "ends.jsonl")]
    assert ends == [("completed", "One."), ("completed", "Two."), ("completed", "Three.")]
