"""What came of each tool call, and what follows from not knowing."""

import subprocess
import sys

import pytest

from minimal_agent import ConfigError, Inject, OutcomeUnknown, Retry, SessionManager, tool
from minimal_agent.testing import Reply, call
from tests.core.test_deferring import agent_of, echo, paid, waiting
from tests.core.test_repeats import PAY, down


def outcomes(result):
    return [each.outcome for each in result.tool_calls]


def raising(error, **options):
    def pay():
        raise error

    return tool(**options)(pay)


async def test_each_call_has_its_outcome_whatever_its_text(scripted):
    tools = [tool(name="quote")(lambda: "tool error: only a quotation"), raising(Retry("No."))]
    scripted.add(Reply(calls=[call("quote"), call("pay"), call("quote", extra=1)]), "Done.", "Hello.")
    first = await agent_of(scripted, tools).ask("Go.", id="a")
    assert outcomes(first) == ["ran", "failed", "refused"]
    assert (await agent_of(scripted, tools).ask("Hi.", session=first.session_id)).tool_calls == []
    assert (await agent_of(scripted, tools).ask("Go.", id="a")).tool_calls == first.tool_calls


@pytest.mark.parametrize(("own", "internal"), [("quote", "final_result"), ("final_result", "final_result_")])
async def test_the_call_that_gives_a_typed_answer_is_not_listed(scripted, own, internal):
    scripted.add(call(own), call(internal, value="x"), call(internal, value=3))
    agent = agent_of(scripted, [tool(name=own)(lambda: "3")])
    for _ in range(2):
        result = await agent.ask("Go.", id="a", output=int)
        assert (result.output, [each.name for each in result.tool_calls]) == (3, [own])


async def test_a_repeated_approval_says_that_it_paid_after_the_chat_moved_on(scripted):
    id, question = await waiting(scripted, PAY, down, "Hello.")
    agent, changed = agent_of(scripted), {"arguments": {"amount": 3}}
    with pytest.raises(Exception, match="is down"):
        await agent.answer(id, question.id, "yes", **changed)
    assert [each.session_id for each in SessionManager().list_sessions(status=["waiting", "error"])] == [id]
    await agent.ask("Hi?", session=id)
    [made] = (await agent.answer(id, question.id, "yes", **changed)).tool_calls
    assert (made.outcome, made.arguments, paid()) == ("ran", {"amount": 3}, ["3 card"])


async def test_a_withdrawn_call_that_was_approved_is_reported(scripted, caplog):
    id, _, second = await waiting(scripted, Reply(calls=[PAY, call("refund", amount=6)]), echo)
    agent = agent_of(scripted)
    held = await agent.answer(id, second.id, "yes")
    result = await agent.ask("Forget it.", session=id, withdraw=True)
    assert outcomes(held) == ["waiting"] * 2
    assert ["had been approved" in each for each in result.text.split(" | ")] == [False, True]
    assert outcomes(result) == outcomes(await agent.answer(id, second.id, "yes")) == ["not_run"] * 2
    assert "an approved call of refund did not run" in caplog.text and paid() == []


@pytest.mark.parametrize(
    ("error", "options", "expected"),
    [
        (TimeoutError(), {"runs_to_end": True}, ["unknown", "waiting"]),
        (OutcomeUnknown("No reply."), {}, ["unknown", "waiting"]),
        (OutcomeUnknown("No reply."), {"idempotent": True}, ["unknown"] * 2),
        (TimeoutError(), {"runs_to_end": True, "idempotent": True}, ["failed"] * 2),
        (Retry("Declined."), {"runs_to_end": True}, ["failed"] * 2),
        (TimeoutError(), {"needs_permission": lambda: False}, ["unknown", "waiting"]),
        (TimeoutError(), {"needs_permission": lambda: False, "read_only": True}, ["failed"] * 2),
        (TimeoutError(), {}, ["failed"] * 2),
    ],
)
async def test_a_call_after_an_unknown_outcome_is_asked_about(scripted, error, options, expected):
    scripted.add(call("pay"), call("pay"), *([] if "waiting" in expected else ["Done."]))
    result = await agent_of(scripted, [raising(error, **options)]).ask("Go.", defer=True)
    assert outcomes(result) == expected
    assert ["unknown outcome" in each.text for each in result.questions] == [True] * expected.count("waiting")


async def test_with_nobody_to_ask_it_is_refused_until_the_turn_ends(scripted):
    scripted.add(call("pay"), call("pay"), "Done.", call("pay"), "Done.")
    agent = agent_of(scripted, [raising(TimeoutError(), runs_to_end=True)])
    first = await agent.ask("Go.")
    assert outcomes(first) == ["unknown", "refused"]
    assert outcomes(await agent.ask("Again.", session=first.session_id)) == ["unknown"]


DIES = """
import os
from minimal_agent import Agent, tool
from minimal_agent.testing import ScriptedModel, call

pay = tool(name="pay", runs_to_end=True)(lambda: os._exit(9))
Agent(ScriptedModel([call("pay")]).llm(), [pay]).ask_sync("Pay.", defer=True)
"""


@pytest.mark.parametrize("message", [None, "Any news?"])
async def test_a_call_after_a_crash_is_asked_about(scripted, message):
    assert subprocess.run([sys.executable, "-c", DIES], check=False).returncode == 9
    [meta] = SessionManager().list_sessions()
    scripted.add(call("pay"), "Done.")
    agent = agent_of(scripted, [tool(name="pay", runs_to_end=True)(lambda: "paid")])
    result = await agent.ask(message, session=meta.session_id, defer=True)
    assert outcomes(result) == ["unknown", "waiting"]
    assert outcomes(await agent.answer(meta.session_id, result.questions[0].id, "yes"))[-1] == "ran"


async def test_staff_read_the_tools_own_words_in_a_filtered_queue(scripted):
    class Customer:
        name = "Ada"

    def describe(amount, customer: Inject[Customer]):
        return f"Pay {customer.name} {amount}"

    pay = tool(name="refund", needs_permission=True, permission_description=describe)(lambda amount: "paid")
    agent = agent_of(scripted, [pay], services={Customer: Customer()})
    scripted.add(PAY, PAY, "Hello.")
    _, latest, _ = [await agent.ask("Go.", defer=True) for _ in range(3)]
    [meta] = agent.session_manager.list_sessions(status="waiting", limit=1)
    assert (meta.session_id, meta.questions[0]["text"]) == (latest.session_id, "Pay Ada 5")
    assert await agent.list_sessions(status="waiting", limit=1) == [meta]
    with pytest.raises(ConfigError, match="'wating'"):
        agent.session_manager.list_sessions(status="wating")
