"""A tool that moves money: checked before anyone is asked, asked about each time, and never half done."""

import asyncio
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, ConfigError, Inject, Retry, Role, ToolContext, tool
from minimal_agent.llm import ToolCall
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent.tools import ToolError, dispatch


@dataclass
class Wallet:
    balance: int


def pay(amount: int, fee: int = 0):
    return f"paid {amount}"


async def attended(made, *calls, answer="yes"):
    """The questions that were put, and each call's result."""
    questions, model = [], ScriptedModel([*calls, "Done."])

    async def answerer(question):
        questions.append(question)
        return answer if answer in question.choices else "yes"

    agent = Agent(model.llm(), [made], services={Wallet: Wallet(300)})
    session = await agent.create_session()
    with session.questions.attach(answerer):
        await agent.ask("Go.", session=session)
    return questions, [request.messages[-1].text for request in model.requests[1:]]


LIMITED = tool(needs_permission=lambda amount: amount > 100)(pay)


@pytest.mark.parametrize("made", [LIMITED, tool(partial(LIMITED, fee=1))])
async def test_a_tool_with_a_limit_is_asked_about_call_by_call(made):
    questions, _ = await attended(made, call("pay", amount=500), call("pay", amount=99999), answer="session")
    assert [each.choices for each in questions] == [("yes", "no")] * 2


async def test_a_grant_from_before_the_limit_does_not_lift_it(workspace):
    asked = []

    async def answerer(question):
        asked.append(question.choices)
        return question.choices[-2]

    for made in (tool(needs_permission=True)(pay), LIMITED):
        model = ScriptedModel([call("pay", amount=500), "Done."])
        agent = Agent(model.llm(), [made], workspace_root=workspace)
        session = await agent.create_session()
        with session.questions.attach(answerer):
            await agent.ask("Go.", session=session)
    assert asked == [("yes", "session", "always", "no"), ("yes", "no")]


def affordable(amount, fee, wallet: Inject[Wallet]):
    if amount + fee > wallet.balance:
        raise Retry("Too much.")


async def affordable_later(amount, wallet: Wallet, ctx: ToolContext):
    if ctx.tool_call_id and amount > wallet.balance:
        raise ToolError("Too much.")


@pytest.mark.parametrize(
    ("validate", "said"),
    [
        (affordable, "Too much."),
        (affordable_later, "Too much."),
        (lambda amount: "Too much." if amount > 300 else None, "Too much."),
        (lambda amount: amount <= 300, "pay refuses these arguments."),
    ],
)
async def test_nobody_is_asked_about_an_impossible_call(validate, said):
    made = tool(validate=validate, needs_permission=True)(pay)
    questions, results = await attended(made, call("pay", amount=301), call("pay", amount=300))
    assert [each.arguments for each in questions] == [{"amount": 300}]
    assert results == [f"validation failed: {said}", "paid 300"]


async def test_a_deferred_call_is_validated_again_with_the_answer(scripted):
    agent = Agent(scripted.llm(), [tool(validate=affordable, needs_permission=True)(pay)])
    scripted.add(call("pay", amount=200), "Sorry.")
    result = await agent.ask("Go.", services={Wallet: Wallet(300)}, defer=True)
    answer = partial(agent.answer, result.session_id, result.questions[0].id, "yes")
    with pytest.raises(ConfigError, match="Too much"):
        await answer(arguments={"amount": 5000}, services={Wallet: Wallet(300)})
    await answer(services={Wallet: Wallet(10)})
    assert scripted.requests[-1].messages[-1].text == "validation failed: Too much."


async def test_a_wrapper_keeps_the_check_or_is_refused():
    inner = tool(validate=affordable_later)(pay)
    _, results = await attended(partial(inner, fee=1), call("pay", amount=301))
    assert results == ["validation failed: Too much."]
    with pytest.raises(ConfigError, match="validates 'amount'"):
        tool(partial(inner, 301))


async def test_a_faulty_check_fails_before_the_first_model_call(scripted):
    with pytest.raises(ConfigError, match="validate takes 'amuont'"):
        tool(validate=lambda amuont: None)(pay)
    with pytest.raises(ConfigError, match="validate must be a function"):
        tool(validate=True)(pay)
    with pytest.raises(ConfigError, match="needs a Wallet"):
        await Agent(scripted.llm(), [tool(validate=affordable)(pay)]).ask("Go.")
    assert not scripted.requests


class Card(BaseModel):
    kind: Literal["card"]
    amount: int


class Voucher(BaseModel):
    kind: Literal["voucher"]


def taking(hint):
    def take(value: hint):
        return repr(value)

    return take


@pytest.mark.parametrize(
    ("hint", "value", "path"),
    [
        (int, True, "value"),
        (float | None, False, "value"),
        (int | str, True, "value"),
        (list[int], [2, True], "value.1"),
        (list[int], "[true]", "value.0"),
        (tuple[bool, int], [True, True], "value.1"),
        (dict[str, float], {"a": True}, "value.a"),
        (Card | Voucher, {"kind": "card", "amount": True}, "value.amount"),
    ],
)
async def test_a_boolean_is_no_number(hint, value, path):
    _, results = await attended(taking(hint), call("take", value=value))
    assert results == [f"invalid arguments: {path}: Input should be a number, not a boolean"]


@pytest.mark.parametrize(
    ("hint", "value"), [(bool, True), (int | bool, True), (Any, True), (list[int] | list[bool], [True])]
)
def test_a_boolean_that_may_be_one_stays(hint, value):
    assert repr(tool(taking(hint)).parse_arguments({"value": value}).value) == repr(value)


class Bank:
    """Its transfer goes on once the run has been told to stop, unless it `hangs`."""

    def __init__(self, hangs=False):
        self.started, self.hangs, self.done = asyncio.Event(), hangs, 0

    async def transfer(self, ctx: ToolContext):
        self.started.set()
        while self.hangs or not ctx.session._scope.run.stop_as:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0)
        self.done += 1
        return "sent"


async def stopped(bank, made, how="cancel", replies=None, **arguments):
    """The stored results of a run that is stopped in the first of two transfers."""
    model = ScriptedModel(replies or [Reply(calls=[call("transfer")] * 2)])
    agent = Agent(model.llm(), [made])
    session = await agent.create_session()

    async def read():
        async for _ in agent.stream("Go.", session=session, **arguments):
            pass

    task = asyncio.create_task(read() if how == "stream" else agent.ask("Go.", session=session, **arguments))
    task.add_done_callback(lambda _: bank.started.set())
    await bank.started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    stored = await Agent(model.llm()).load_session(session.session_id)
    return [each.text for each in stored.context.store.messages if each.role is Role.TOOL]


def agree(*_):
    return True


@pytest.mark.parametrize("how", ["cancel", "stream"])
@pytest.mark.parametrize(
    "options", [{"runs_to_end": True}, {"needs_permission": True}, {"needs_permission": lambda: False}]
)
async def test_a_started_call_ends_and_the_next_does_not_start(how, options):
    bank = Bank()
    first, second = await stopped(bank, tool(**options)(bank.transfer), how, permission_callback=agree)
    assert (first, bank.done) == ("sent", 1) and "not run" in second


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"needs_permission": True, "runs_to_end": False},
        {"needs_permission": True, "read_only": True},
    ],
)
async def test_any_other_call_is_cancelled(options):
    bank = Bank()
    results = await stopped(bank, tool(**options)(bank.transfer), permission_callback=agree)
    # Read-only calls run side by side, so either may be the one that started.
    assert any("outcome unknown" in each for each in results) and not bank.done


async def test_the_wait_has_a_limit(monkeypatch):
    monkeypatch.setattr("minimal_agent._engine.loop.run.FINISH_SECONDS", 0.01)
    bank = Bank(hangs=True)
    first, _ = await stopped(bank, tool(runs_to_end=True)(bank.transfer))
    assert "outcome unknown" in first


async def test_a_sub_agents_call_ends_too():
    bank = Bank()
    model = ScriptedModel([call("transfer")])
    clerk = Agent(model.llm(), [tool(runs_to_end=True)(bank.transfer)], name="clerk")
    await stopped(bank, clerk.as_tool(), replies=[call("clerk", task="Pay.")])
    assert bank.done == 1


async def test_a_call_that_a_tool_makes_ends_and_that_tool_stops():
    bank = Bank()
    tools = {"transfer": tool(runs_to_end=True)(bank.transfer)}

    async def payroll(ctx: ToolContext):
        await dispatch(ToolCall(id="inner", name="transfer", arguments={}), tools, ctx)
        await asyncio.Event().wait()

    [result] = await stopped(bank, payroll, replies=[call("payroll")])
    assert bank.done == 1 and "outcome unknown" in result


@pytest.mark.parametrize("changes", [None, {"amount": 1}])
async def test_a_call_ends_though_the_request_that_approved_it_is_dropped(scripted, changes):
    bank = Bank()

    @tool(needs_permission=True)
    async def pay(amount: int, ctx: ToolContext):
        return await bank.transfer(ctx)

    agent = Agent(scripted.llm(), [pay])
    scripted.add(call("pay", amount=2), "It is paid.")
    result = await agent.ask("Go.", defer=True)
    task = asyncio.create_task(
        agent.answer(result.session_id, result.questions[0].id, "yes", arguments=changes)
    )
    await bank.started.wait()
    task.cancel()
    await asyncio.wait([task])
    await agent.ask(None, session=result.session_id)
    assert bank.done == 1 and scripted.requests[-1].messages[-1].text.endswith("sent")


STUCK = """
import signal, threading
from minimal_agent import Agent, tool
from minimal_agent.testing import ScriptedModel, call

signal.signal(signal.SIGINT, signal.default_int_handler)

@tool(runs_to_end=True)
def stuck():
    print("started", flush=True)
    threading.Event().wait()

Agent(ScriptedModel([call("stuck")]).llm(), [stuck]).ask_sync("Go.")
"""


def test_a_second_ctrl_c_does_not_wait():
    program = f"import minimal_agent._engine.loop.run as run; run.FINISH_SECONDS = 3600\n{STUCK}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline().startswith("Stopping once stuck has ended")
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=50)[0]
        finally:
            process.kill()
