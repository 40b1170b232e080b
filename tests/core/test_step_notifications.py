"""A step cannot keep a later one from hearing of something."""

import sys

import pytest

from minimal_agent import Agent, tool
from minimal_agent.testing import call

POINTS = ["before_run", "after_call", "before_side_effect", "after_run"]
PLUGIN = """
from minimal_agent import hookimpl
from minimal_agent.agent import TurnStep

heard = []

class First(TurnStep):
    async def {point}(self, *_):
        {body}

class Second(TurnStep):
    async def {point}(self, *_):
        heard.append("{point}")

@hookimpl
def register_turn_steps():
    return [First, Second]
"""


@tool
def write() -> str:
    """Has an effect."""
    return "written"


@pytest.mark.parametrize("point", POINTS)
async def test_a_step_that_returns_a_value_skips_no_other(scripted, site, point):
    module = site.install("counting", PLUGIN.format(point=point, body="return 7"))
    scripted.add(call("write"), "Done.")
    await Agent(scripted.llm(), [write], plugins=["counting"]).ask("Go.")
    assert point in sys.modules[module].heard


async def test_a_step_that_fails_after_a_run_skips_no_other(scripted, site):
    module = site.install("failing", PLUGIN.format(point="after_run", body="raise KeyError('mine')"))
    scripted.add("Done.")
    with pytest.raises(KeyError, match="mine"):
        await Agent(scripted.llm(), plugins=["failing"]).ask("Go.")
    assert sys.modules[module].heard == ["after_run"]
