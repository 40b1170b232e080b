import subprocess
import sys

import pytest

from minimal_agent import Agent, ConfigError, LiveSession, hookimpl
from minimal_agent.agent import TurnStep

ASK = """
import asyncio, sys
from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel

with ScriptedModel() as model:
    model.add("Hi.")
    asyncio.run(Agent(model.llm()).ask("Hello."))
print(*sorted(name for name in sys.modules if "plugins.server." in name or name == "fastapi"))
"""


def test_a_plain_ask_imports_only_the_offer_of_live_sessions():
    loaded = subprocess.run([sys.executable, "-c", ASK], capture_output=True, text=True, check=True).stdout
    assert loaded.split() == [
        "minimal_agent_plugins.server.live",
        "minimal_agent_plugins.server.live.service",
    ]


async def test_attaching_without_the_plugin_names_it(scripted):
    with pytest.raises(ConfigError, match="needs the plugin 'live'"):
        await Agent(scripted.llm(), plugins=["-live"]).attach()


async def test_a_plain_turn_step_is_signalled(scripted):
    heard = []

    class Listening(TurnStep):
        async def signalled(self, name, data):
            heard.append((name, data))

    class Plugin:
        @hookimpl
        def register_turn_steps(self):
            return [Listening]

    async with await Agent(scripted.llm(), plugins=[Plugin()]).attach() as live:
        assert isinstance(live, LiveSession)
        await live.signal("built", {"target": "docs"})
    assert heard == [("built", {"target": "docs"})]
