import asyncio
from pathlib import Path

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, BaseTool, ToolContext, tool
from minimal_agent.testing import ModelServer, ScriptedModel
from minimal_agent.testing.fixtures import GateContract, ToolContract
from minimal_agent.tools.builtin import Glob, RunShell


@pytest.mark.parametrize("kind", [ScriptedModel, ModelServer])
def test_a_script_that_is_not_used_up_fails(kind):
    with pytest.raises(AssertionError, match="not used up"), kind(["one", "two"]) as model:
        asyncio.run(Agent(model.llm()).ask("go"))


async def test_the_session_fixture_suits_a_tool(session, workspace):
    (workspace / "a.py").touch()
    found = await Glob().invoke(
        Glob.input_schema(pattern="*.py"), ToolContext(session=session.context.session)
    )
    assert "a.py" in str(found)


class TestShell(ToolContract):
    tool = RunShell()
    arguments = {"command": "true"}
    config = {"permissions": {"mode": "ask"}}


def test_the_gate_contract_fails_a_plugin_that_has_no_gate(site, caplog):
    class Gateless(GateContract):
        plugins = ["plain"]

    site.install("plain", "")
    assert Gateless().agent(ScriptedModel()).runtime.container.hooks["register_budget_gates"]
    with pytest.raises(AssertionError, match="have no gate"):
        Gateless().test_it_lets_calls_pass_and_settles_them(caplog)


class TestGate(GateContract):
    plugins = ["door"]
    refusing_config = {"door": {"shut": True}}

    @pytest.fixture(autouse=True)
    def door(self, site):
        site.install(
            "door",
            """
            from pydantic import BaseModel
            from minimal_agent import hookimpl
            from minimal_agent.llm import LimitReached

            class DoorConfig(BaseModel):
                shut: bool = False

            class Door:
                def __init__(self, config: DoorConfig):
                    self.config = config
                async def reserve(self, call):
                    if self.config.shut:
                        raise LimitReached("The door is shut (door.shut).")

            @hookimpl
            def register_budget_gates():
                return [Door]
        """,
        )


def test_the_tool_contract_catches_state_and_a_false_claim_to_be_read_only():
    class Nothing(BaseModel):
        """Count."""

    class Counter(BaseTool):
        name, input_schema = "count", Nothing

        def __init__(self):
            self.calls = []

        async def invoke(self, args, ctx):
            self.calls.append(1)

    liar = tool(name="liar", read_only=True)(lambda: Path("x").write_text("x"))
    with pytest.raises(AssertionError, match="changed itself"):
        type(
            "T", (ToolContract,), {"tool": Counter(), "arguments": {}}
        )().test_it_serves_several_sessions_at_once_and_keeps_nothing_of_them()
    with pytest.raises(AssertionError):
        type(
            "T", (ToolContract,), {"tool": liar, "arguments": {}}
        )().test_if_it_is_read_only_it_changes_no_file()
