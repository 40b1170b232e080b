"""Plugins that a program passes in, with no package."""

import sys

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, App, ConfigError, Middleware, hookimpl, tool
from minimal_agent.cli import SlashCommand
from minimal_agent.llm import BudgetGate, LimitReached
from minimal_agent.testing import call
from minimal_agent.tools import Deny, ToolGuard
from tests.support import add, tool_results


class Limits(BaseModel):
    largest: int = 100


class SmallNumbers(ToolGuard):
    def __init__(self, limits: Limits):
        self._largest = limits.largest

    async def check(self, call):
        if call.tool.name == "add" and call.args.a > self._largest:
            return Deny("Too large.")
        return None


@tool
def largest(*, limits: Limits) -> int:
    """The largest number allowed."""
    return limits.largest


class Policy:
    @hookimpl
    def register_tool_guards(self):
        return [SmallNumbers]

    @hookimpl
    def register_tools(self):
        return [largest]


async def test_an_object_has_settings_and_injection(scripted, workspace):
    (workspace / "minimal_agent.toml").write_text("policy.largest = 5")
    scripted.add(call("add", a=6, b=1), call("add", a=5, b=1), call("largest"), "Done.")
    await Agent(scripted.llm(), [add], plugins=[Policy(), "files"]).ask("Go.")
    assert tool_results(scripted.requests[-1]) == ["permission denied: Too large.", "6", "5"]
    assert "read_file" in [each.name for each in scripted.requests[0].tools]


async def test_an_objects_guard_governs_sub_agents(scripted):
    scripted.add(
        call("spawn_agents", agents=[{"task": "Add."}]), call("add", a=101, b=1), "Refused.", "Done."
    )
    await Agent(scripted.llm(), [add], plugins=["subagents", Policy()]).ask("Go.")
    assert tool_results(scripted.requests[2]) == ["permission denied: Too large."]


async def test_an_objects_gate_refuses(scripted):
    class Closed(BudgetGate):
        async def reserve(self, call):
            raise LimitReached("Closed.")

        @hookimpl
        def register_budget_gates(self):
            return [self]

    result = await Agent(scripted.llm(), plugins=[Closed()]).ask("Go.")
    assert (result.status, result.reason) == ("limit", "Closed.")


def test_objects_add_to_the_selection_of_the_settings(scripted):
    agent = Agent.from_config(llm=scripted.llm(), plugins=["-shell", Policy()])
    names = {each.name for each in agent.tools}
    assert {"read_file", "largest"} <= names and "run_shell" not in names


def test_a_module_is_named_after_itself_or_its_entry_point(site, scripted):
    source = "from minimal_agent import hookimpl\n@hookimpl\ndef register_tools(): return []"
    installed = __import__(site.install("known", source))
    loose = type(sys)("my_app.rules")
    exec(source, vars(loose))
    assert Agent(scripted.llm(), plugins=[loose, installed]).runtime.plugins.names[-2:] == ["rules", "known"]


@pytest.mark.parametrize(
    ("plugins", "cause"),
    [
        ([Policy], "an instance of Policy"),
        ([Policy(), Policy()], "'policy' is taken"),
        ([type("Budget", (Policy,), {})()], "'budget' is taken"),
        ([SmallNumbers(Limits())], "'smallnumbers' has no hook"),
    ],
)
def test_an_object_that_would_not_take_effect_is_refused(scripted, plugins, cause):
    with pytest.raises(ConfigError, match=cause):
        Agent(scripted.llm(), plugins=plugins)


async def test_an_agents_middleware_lies_inside_its_plugins(scripted):
    class Tag(Middleware):
        def __init__(self, name):
            self.name = name

        async def wrap_tool(self, call, call_next):
            return f"{self.name}({(await call_next(call)).text})"

        @hookimpl
        def register_middleware(self):
            return [self]

    scripted.add(call("add", a=1, b=2), "Done.")
    await Agent(scripted.llm(), [add], plugins=[Tag("c")], middleware=[Tag("a"), Tag("b")]).ask("Go.")
    assert tool_results(scripted.requests[-1]) == ["c(a(b(3)))"]


def test_a_server_serves_an_objects_commands(scripted):
    command = SlashCommand("rules", "Show the rules.", print)
    plugin = type("Rules", (), {"register_commands": hookimpl(lambda self: [command])})()
    assert command in App(agents=Agent(scripted.llm(), plugins=[plugin])).state.commands
