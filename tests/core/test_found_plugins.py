"""A constructor that raises, in a plugin that nobody asked for by name."""

import pytest

from minimal_agent import Agent, ConfigError

BROKEN = """
from minimal_agent import ConfigError, hookimpl, tool

class Pool:
    lifetime = "process"
    def __init__(self): raise {error}

class Step:
    def __init__(self, pool: Pool): ...
    def before_run(self): ...

@hookimpl
def register_turn_steps(): return [Step]

@tool
def extra() -> str:
    "Extra."

@hookimpl
def register_tools(): return [extra]
@hookimpl
def register_services(): return [Pool]
"""
GATE = """
from minimal_agent import hookimpl

class Gate:
    def __init__(self{needs}): ...
    def reserve(self, call): ...

@hookimpl
def register_budget_gates(): return [Gate]
"""


@pytest.mark.parametrize("error", ["KeyError('TOKEN')", "ConfigError('Set TOKEN.')"])
async def test_it_is_skipped_whole_unless_it_was_named(site, scripted, caplog, error):
    site.install("broken", BROKEN.format(error=error))
    scripted.add("Fine.")
    assert (await Agent.from_config(llm=scripted.llm()).ask("Go.")).text == "Fine."
    assert "extra" not in [each.name for each in scripted.requests[0].tools]
    assert "'broken' failed to build Pool" in caplog.text and "It is skipped." in caplog.text
    with pytest.raises(ConfigError, match="TOKEN"):
        await Agent(scripted.llm(), plugins=["broken"]).ask("Go.")


async def test_a_plugin_with_a_gate_is_never_skipped(site, scripted):
    site.install("broken", BROKEN.format(error="KeyError()") + GATE.format(needs=", pool: Pool"))
    with pytest.raises(ConfigError, match="'broken' failed to build Pool"):
        await Agent.from_config(llm=scripted.llm()).ask("Go.")


def test_nor_is_one_that_a_gates_plugin_requires(site, scripted):
    site.install("broken", BROKEN.format(error="KeyError()"))
    site.install("keeper", "requires = ['broken']" + GATE.format(needs=""))
    with pytest.raises(ConfigError, match=r"failed to build Pool.*'keeper' need it"):
        Agent.from_config(llm=scripted.llm())
