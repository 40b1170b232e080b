"""Typed answers, approvals, handoffs and owners, where they meet."""

import json
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, Retry, Role, tool
from minimal_agent.audit import verify_session
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import ToolError
from minimal_agent_plugins.compaction.api import compact
from minimal_agent_plugins.replay.api import replay
from tests.core.test_deferring import paid, refund
from tests.plugins.compaction.test_compaction import Worker, step


async def test_a_typed_sub_agent_keeps_its_checks_across_an_approval():
    def doubled(amounts):
        if not amounts:
            raise Retry("Name the amounts.")
        return amounts * 2

    model = ScriptedModel([call("clerk", task="Pay."), "[]", call("refund", amount=5), "[5]", "true"])
    clerk = Agent(model.llm(), [refund], name="clerk").as_tool(output=list[int], validate=doubled)
    boss = Agent(model.llm(), [clerk])
    result = await boss.ask("Go.", output=bool, defer=True)
    result = await boss.answer(result.session_id, result.questions[0].id, "yes", output=bool)
    assert (result.output, paid()) == (True, ["5 card"])
    assert model.requests[-1].messages[-1].text.replace(" ", "") == "[5,5]"


async def test_a_session_that_was_handed_over_is_compacted_to_its_new_models_window():
    with Worker(steps=30) as worker:
        llm = worker.llm(settings={"context_window": worker.window}, max_retries=0)
        second = Agent(llm, [step], name="second", prompt="Work.")
        first = ScriptedModel([call("transfer_to_second")]).llm("roomy")
        desk = Agent(first, handoffs=[second], plugins=["compaction"], max_turns=99)
        result = await desk.ask("THE TASK")
        assert (result.text, result.agent, bool(worker.sides), worker.overflows) == (
            "finished",
            "second",
            True,
            0,
        )
        assert "THE TASK" in worker.turns[-1]
        assert (await desk.ask("More.", session=result.session_id)).agent == "second"
        session = await desk.load_session(result.session_id)
        assert verify_session(session).problems == []
        report = await replay(desk, session)
        assert report.ok, str(report)


async def test_compacting_leaves_a_waiting_turn_its_question():
    agent = Agent(ScriptedModel([call("refund", amount=5)]).llm(), [refund], plugins=["compaction"])
    result = await agent.ask("Go.", defer=True)
    assert await compact(agent, await agent.load_session(result.session_id)) is None
    assert await agent.questions(result.session_id) == list(result.questions)


@pytest.mark.parametrize("text", ["s", "2", "1", "session", "always"])
async def test_a_deferred_permission_takes_only_yes_or_no(text):
    agent = Agent(ScriptedModel([call("refund", amount=5)]).llm(), [refund])
    result = await agent.ask("Go.", defer=True)
    with pytest.raises(ConfigError, match=r"one of: yes, no\."):
        await agent.answer(result.session_id, result.questions[0].id, text)
    assert paid() == []


async def test_an_owners_model_reads_only_the_failures_meant_for_it(caplog):
    @tool
    def look(expected: bool) -> str:
        """Look."""
        raise ToolError("No such order.") if expected else OSError("db.internal refused")

    model = ScriptedModel([call("look", expected=True), call("look", expected=False), "Sorry."] * 2)
    for owner in ("alice", None):
        result = await Agent(model.llm(), [look]).ask("Go.", owner=owner)
        meant, other = (each.text for each in result.messages if each.role is Role.TOOL)
        assert "No such order." in meant and "db.internal" in caplog.text
        assert ("db.internal" in other) == (owner is None)


def test_run_with_no_terminal_leaves_a_deferred_session_waiting(cli, model):
    model.add(call("write_file", file_path="a.txt", content="x"), "Written.")
    agent = Agent.from_config(llm=model.llm())
    result = agent.ask_sync("Go.", defer=True)
    done = cli("run", "--session", result.session_id, "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "waiting"), done.stderr
    assert not Path("a.txt").exists()
    done = cli("run", "--session", result.session_id, "--allow", "write_file")
    assert (done.returncode, Path("a.txt").read_text()) == (0, "x"), done.stderr
