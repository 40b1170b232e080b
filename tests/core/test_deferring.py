"""Approvals as request and response: `ask(defer=True)`, and `answer` from anywhere."""

import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from minimal_agent import (
    Agent,
    BaseTool,
    ConfigError,
    Inject,
    Middleware,
    Role,
    SessionManager,
    SessionWaitingError,
    hookimpl,
    tool,
)
from minimal_agent.audit import session_runs, verify_session
from minimal_agent.errors import QuestionNotOpenError, SessionBusyError, SessionNotFoundError
from minimal_agent.live import QuestionOpened
from minimal_agent.session import Question
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent.tools import Ask, Deny, ToolContext, ToolGuard, ToolInput
from minimal_agent_plugins.replay.api import replay
from tests.support import tool_results

LEDGER = Path("refunds.txt")


@tool(needs_permission=True)
async def refund(amount: int, to: str = "card") -> str:
    """Pay money back."""
    with LEDGER.open("a") as file:
        file.write(f"{amount} {to}\n")
    return f"paid {amount}"


def paid():
    return LEDGER.read_text().splitlines() if LEDGER.exists() else []


def echo(request):
    return " | ".join(tool_results(request))


def agent_of(script, tools=(refund,), **arguments):
    """A new one for each step, as in another process."""
    return Agent(script.llm(), tools, **arguments)


async def waiting(script, *steps, **arguments):
    script.add(*steps)
    result = await agent_of(script, **arguments).ask("Go.", defer=True)
    assert result.status == "waiting"
    return result.session_id, *result.questions


def guarded_by(guard):
    class Plugin:
        @hookimpl
        def register_tool_guards(self):
            return [guard]

    return [Plugin()]


async def opened_question(live, cursor):
    async for _, event in live.subscribe(cursor):
        if isinstance(event, QuestionOpened):
            return event.question
    return None


async def test_it_waits_holding_nothing_and_an_answer_finishes_it(scripted):
    tasks = asyncio.all_tasks()
    id, question = await waiting(scripted, call("refund", amount=500), echo)
    manager, agent = SessionManager(), agent_of(scripted)

    assert (question.tool, question.arguments, paid()) == ("refund", {"amount": 500}, [])
    assert asyncio.all_tasks() == tasks and not manager.records(id).held()
    assert [meta.status for meta in manager.list_sessions()] == ["waiting"]
    assert await agent.questions(id) == [question]

    result = await agent.answer(id, question.id, True)

    assert (result.status, result.text, paid()) == ("completed", "paid 500", ["500 card"])
    assert (manager.read_meta(id).status, await agent.questions(id)) == ("completed", [])
    with pytest.raises(QuestionNotOpenError, match="another answer"):
        await agent.answer(id, question.id, False)
    assert (await agent.answer(id, question.id, "yes")).text == "paid 500"
    assert paid() == ["500 card"]


@pytest.mark.parametrize("answer", ["no", False, "yes", None])
async def test_the_model_reads_the_reason(scripted, answer):
    id, question = await waiting(scripted, call("refund", amount=500), echo)
    result = await agent_of(scripted).answer(id, question.id, answer, reason="Ask Finance.")
    assert "The user said: Ask Finance." in result.text
    assert bool(paid()) == (answer == "yes")


@pytest.mark.parametrize(("by", "who"), [("staff-7", "a reviewer"), ("ada", "the user")])
async def test_who_answered_is_on_the_record_and_not_named_to_the_model(scripted, by, who):
    scripted.add(call("refund", amount=500), echo)
    agent = agent_of(scripted)
    first = await agent.ask("Go.", defer=True, owner="ada")
    id = first.session_id
    result = await agent.answer(id, first.questions[0].id, "no", reason="Too late.", by=by, owner="ada")
    assert (
        result.text
        == f"permission denied: {who} refused this refund call. {who.capitalize()} said: Too late."
    )
    assert f'"by":"{by}"' in (SessionManager().records(id).directory / "journal.jsonl").read_text()


async def test_a_follow_up_waits_for_the_answer(scripted):
    id, question = await waiting(scripted, call("refund", amount=5), "Yes.")
    agent = agent_of(scripted)
    async with await agent.load_session(id) as session:
        await session.inbox.post("Any news?", origin="user")
    await agent.answer(id, question.id, True)
    assert [each.text for each in scripted.requests[-1].messages[-2:]] == ["paid 5", "Any news?"]


async def test_changed_arguments_run_and_are_on_the_record(scripted):
    id, question = await waiting(scripted, call("refund", amount=500, to="bank"), echo)
    agent = agent_of(scripted)
    for wrong, why in [({"amount": "lots"}, "amount"), ({"amuont": 5}, "Did you mean 'amount'")]:
        with pytest.raises(ConfigError, match=f"still open.*{why}"):
            await agent.answer(id, question.id, "yes", arguments=wrong)
        assert [each.id for each in await agent.questions(id)] == [question.id]
    with pytest.raises(ConfigError, match='only be changed with "yes"'):
        await agent.answer(id, question.id, "no", arguments={"amount": 5})
    with pytest.raises(ConfigError, match="one of: yes"):
        await agent.answer(id, question.id, "perhaps")
    with pytest.raises(QuestionNotOpenError, match=f"waits for {question.id}"):
        await agent.answer(id, "q-wrong", "yes")

    result = await agent.answer(id, question.id, "yes", arguments={"amount": 50})

    assert paid() == ["50 bank"]
    assert (
        result.text == '[The user changed this call\'s arguments to {"amount": 50, "to": "bank"}.]\npaid 50'
    )
    folder = SessionManager().records(id).directory
    assert '"arguments":{"amount":50}' in (folder / "journal.jsonl").read_text()
    assert verify_session(folder).problems == []
    assert (await replay(agent, folder)).ok


async def test_the_guards_rule_on_changed_arguments(scripted):
    class Limits(ToolGuard):
        async def check(self, call):
            if call.args.amount > 9000:
                return Deny("over the limit")
            return Ask("It needs a manager.") if call.args.amount > 1000 else None

    plugins = guarded_by(Limits())
    id, first = await waiting(scripted, call("refund", amount=500), echo, plugins=plugins)
    agent = agent_of(scripted, plugins=plugins)
    [second] = (await agent.answer(id, first.id, True, arguments={"amount": 2000})).questions
    assert "manager" in second.text and second.arguments == {"amount": 2000}

    result = await agent.answer(id, second.id, True, arguments={"amount": 9999})
    assert "9999" in result.text and "over the limit" in result.text and paid() == []


async def test_the_calls_of_one_reply_are_asked_together_and_run_in_order(scripted):
    reply = Reply(calls=[call("refund", amount=n) for n in (1, 2, 3)])
    id, one, two, three = await waiting(scripted, reply, echo)
    agent = agent_of(scripted)
    assert [each.arguments["amount"] for each in (one, two, three)] == [1, 2, 3]

    with pytest.raises(ConfigError, match="still open"):
        await agent.answer(id, three.id, True, arguments={"amount": "x"})
    result = await agent.answer(id, three.id, True, arguments={"amount": 30})
    assert (result.questions, paid()) == ([one, two], [])
    await asyncio.gather(agent.answer(id, one.id, True), agent.answer(id, two.id, False))
    assert paid() == ["1 card", "30 card"]


async def test_a_call_that_would_now_be_let_through_keeps_its_answer(scripted):
    @tool(name="refund")
    async def unasked(amount: int, to: str = "card") -> str:
        """Pay money back."""
        with LEDGER.open("a") as file:
            file.write(f"{amount} {to}\n")
        return f"paid {amount}"

    reply = Reply(calls=[call("refund", amount=n) for n in (1, 2, 3, 4)])
    id, one, two, three, _ = await waiting(scripted, reply, echo)
    agent = agent_of(scripted)
    await agent.answer(id, two.id, False)
    await agent.answer(id, three.id, True, arguments={"amount": 30})
    result = await agent_of(scripted, [unasked]).answer(id, one.id, True)
    assert (result.status, paid()) == ("completed", ["1 card", "30 card", "4 card"])


async def test_of_many_answers_at_once_one_counts(scripted):
    id, question = await waiting(scripted, call("refund", amount=5), "Done.")
    answers = [agent_of(scripted).answer(id, question.id, True, by=n % 2) for n in range(6)]
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert sum(isinstance(each, QuestionNotOpenError) for each in outcomes) == 3
    assert sum(getattr(each, "text", "") == "Done." for each in outcomes) == 3
    assert paid() == ["5 card"]


async def test_a_call_is_asked_as_middleware_changed_it(scripted):
    class Halve(Middleware):
        async def wrap_tool(self, call, call_next):
            return await call_next(
                call.model_copy(update={"arguments": {"amount": call.arguments["amount"] // 2}})
            )

    reply = Reply(calls=[call("refund", amount=10), call("refund", amount=20)])
    id, first = await waiting(scripted, reply, "Done.", middleware=[Halve()])
    agent = agent_of(scripted, middleware=[Halve()])
    [second] = (await agent.answer(id, first.id, True)).questions
    await agent.answer(id, second.id, True, arguments={"amount": 7})
    assert (first.arguments, paid()) == ({"amount": 5}, ["5 card", "7 card"])


class Customer:
    name = "alice"


class Receipt(BaseModel):
    total: int


async def test_the_turn_keeps_its_options_and_names_what_to_pass_again(scripted):
    @tool(needs_permission=True)
    async def greet(*, customer: Inject[Customer]) -> str:
        """Greet."""
        return customer.name

    scripted.add(call("greet"), '{"total": 3}')
    agent, services = agent_of(scripted, [greet]), {Customer: Customer()}
    first = await agent.ask(
        "Go.", defer=True, owner="alice", output=Receipt, services=services, options={"temperature": 0.25}
    )
    id, [question] = first.session_id, first.questions

    with pytest.raises(SessionNotFoundError):
        await agent.answer(id, question.id, True, owner="bob")
    with pytest.raises(SessionNotFoundError):
        await agent.questions(id)
    with pytest.raises(ConfigError, match=r"output=Receipt, services=\{Customer: ...\}"):
        await agent.answer(id, question.id, True, owner="alice")
    assert await agent.questions(id, owner="alice") == [question]

    result = await agent.answer(id, question.id, True, owner="alice", output=Receipt, services=services)
    assert result.output == Receipt(total=3)
    assert scripted.requests[-1].options["temperature"] == 0.25 and tool_results(scripted.requests[-1]) == [
        "alice"
    ]


async def test_the_turn_limit_spans_the_answers(scripted):
    scripted.add(call("refund", amount=1), call("refund", amount=2), "I got that far.")
    agent = agent_of(scripted)
    result = await agent.ask("Go.", defer=True, max_turns=2)
    for _ in range(2):
        result = await agent.answer(result.session_id, result.questions[0].id, True)
    [question] = result.questions
    assert question.kind == "limit" and "max_turns = 2" in question.text
    assert (await agent.answer(result.session_id, question.id, False)).status == "max_turns"


@pytest.mark.parametrize("allowed", [True, False])
async def test_the_run_cap_spans_the_answers(scripted, allowed):
    config = {"budget": {"run_tokens": 20_000}}
    big = Reply(calls=[call("refund", amount=1)], usage=(19_990, 10))
    id, question = await waiting(scripted, big, *(["Done."] if allowed else []), config=config)
    [cap] = (await agent_of(scripted, config=config).answer(id, question.id, True)).questions
    assert cap.kind == "limit" and "run_tokens" in cap.text
    result = await agent_of(scripted, config=config).answer(id, cap.id, allowed)
    assert (result.status, paid()) == ("completed" if allowed else "limit", ["1 card"])


async def test_no_to_repeating_stops_the_run():
    @tool
    async def look() -> str:
        """Look."""
        return "nothing"

    script = ScriptedModel(lambda request: call("look"))
    agent = agent_of(script, [look], max_turns=50)
    result = await agent.ask("Go.", defer=True)
    assert "same arguments" in result.questions[0].text
    assert (await agent.answer(result.session_id, result.questions[0].id, False)).status == "limit"


async def test_ask_user(scripted):
    id, question = await waiting(scripted, call("ask_user", question="Colour?"), echo, plugins=["ask_user"])
    result = await agent_of(scripted, plugins=["ask_user"]).answer(
        id, question.id, "blue", reason="Like the sea."
    )
    assert (question.text, result.text) == ("Colour?", "blue\nThe user said: Like the sea.")


async def test_sub_agents_ask_together_and_repeat_nothing():
    def model(request):
        task = next(each.text for each in request.messages if each.role is Role.USER)
        if tool_results(request):
            return echo(request)
        if "Go." in task:
            return call("spawn_agents", agents=[{"task": "pay 1"}, {"task": "pay 2"}])
        return call("refund", amount=1 if "pay 1" in task else 2)

    script = ScriptedModel(model)
    id, *questions = await waiting(script, plugins=["subagents"])
    one, two = sorted(questions, key=lambda each: each.arguments["amount"])
    agent = agent_of(script, plugins=["subagents"])
    assert one.agent_id != two.agent_id
    assert (await agent.answer(id, two.id, True, arguments={"amount": 20})).questions == [one]
    result = await agent.answer(id, one.id, True)
    assert (result.status, paid(), len(script.requests)) == ("completed", ["20 card", "1 card"], 6)


async def test_a_sub_agents_turn_limit_spans_the_answers(scripted):
    spawn = call("spawn_agents", agents=[{"task": "pay", "max_turns": 1}])
    id, question = await waiting(
        scripted, spawn, call("refund", amount=1), "So far.", echo, plugins=["subagents"]
    )
    agent = agent_of(scripted, plugins=["subagents"])
    [limit] = (await agent.answer(id, question.id, True)).questions
    assert (limit.kind, limit.agent_id) == ("limit", question.agent_id)
    assert "Unfinished" in (await agent.answer(id, limit.id, False)).text


async def test_an_agent_as_a_tool_asks_through_its_caller(scripted):
    tools = [agent_of(scripted, name="billing").as_tool(description="Pays.")]
    task = call("billing", **dict.fromkeys(tools[0].as_llm_tool().parameters["properties"], "Pay."))
    id, question = await waiting(scripted, task, call("refund", amount=1), echo, echo, tools=tools)
    result = await agent_of(scripted, tools).answer(id, question.id, True)
    assert (result.text, paid()) == ("paid 1", ["1 card"])


async def test_the_agent_that_was_handed_the_session_goes_on(scripted):
    def front():
        billing = agent_of(scripted, name="billing")
        return agent_of(scripted, [], handoffs=[billing])

    scripted.add(lambda request: call(request.tools[0].name), call("refund", amount=1), "Done.")
    first = await front().ask("Go.", defer=True)
    result = await front().answer(first.session_id, first.questions[0].id, True)
    assert (result.agent, result.text, paid()) == ("billing", "Done.", ["1 card"])


async def test_a_stream_ends_with_the_waiting_result(scripted):
    scripted.add(call("refund", amount=1), echo)
    agent = agent_of(scripted)
    *_, question, result = [event async for event in agent.stream("Go.", defer=True)]
    assert (result.status, result.questions) == ("waiting", [question])
    assert (await agent.answer(result.session_id, question.id, True)).text == "paid 1"


async def test_a_fork_does_not_wait_for_the_same_call(scripted):
    id, question = await waiting(scripted, call("refund", amount=1))
    manager = SessionManager()
    fork = manager.fork_session(manager.open_session(id).view)
    assert manager.read_meta(fork).status != "waiting"
    with pytest.raises(QuestionNotOpenError):
        await agent_of(scripted).answer(fork, question.id, True)


async def test_a_tool_that_cannot_be_taken_up_is_told_so(scripted):
    @tool
    async def deploy(ctx: ToolContext) -> str:
        """Deploy."""
        return (await ctx.session.questions.ask(Question("Sure?", tool_call_id=ctx.tool_call_id))).reason

    scripted.add(call("deploy"), echo)
    assert (
        "deploy, which is not resumable" in (await agent_of(scripted, [deploy]).ask("Go.", defer=True)).text
    )


async def test_a_new_message_takes_the_place_of_the_answer_only_on_purpose(scripted):
    id, question = await waiting(scripted, call("refund", amount=5), echo)
    agent = agent_of(scripted)
    assert (await agent.ask(None, session=id)).questions == [question]
    with pytest.raises(SessionWaitingError, match="withdraw=True") as refused:
        await agent.ask("Any news?", session=id)
    assert refused.value.questions == await agent.questions(id) == [question]

    result = await agent.ask("Forget it.", session=id, withdraw=True)

    assert "not run: the user left a question unanswered" in result.text
    assert await agent.questions(id) == []
    with pytest.raises(QuestionNotOpenError):
        await agent.answer(id, question.id, True)
    assert paid() == []


async def test_a_live_session_shows_deferred_questions_without_taking_the_session(scripted):
    reply = Reply(calls=[call("refund", amount=n) for n in (1, 2, 3)])
    id, one, two, three = await waiting(scripted, reply, echo)
    async with await agent_of(scripted).attach(id) as live:
        assert (live.questions, live.busy) == ([one, two, three], False)
        await live.post("Tick.", origin="cron")
        assert not live.busy
        await live.cancel_message(live.session.inbox.waiting[0].id)

        await agent_of(scripted).answer(id, one.id, True)
        assert not await live.answer(one.id, True)
        with pytest.raises(ConfigError, match="still open"):
            await live.answer(two.id, True, arguments={"amount": "x"})
        assert await live.answer(two.id, True, arguments={"amount": 20})
        assert await live.answer(three.id, False, reason="Enough.")
        result = await live.idle()
    assert "Enough." in result.text and paid() == ["1 card", "20 card"]


async def test_cancelling_ends_the_wait(scripted):
    id, _ = await waiting(scripted, call("refund", amount=5))
    async with await agent_of(scripted).attach(id) as live:
        assert await live.cancel()
        assert live.questions == []
    assert SessionManager().read_meta(id).status != "waiting"


async def test_a_live_question_is_listed_and_can_be_answered_once_its_process_lets_go(scripted):
    scripted.add(call("refund", amount=5), echo)
    agent = agent_of(scripted)
    async with await agent.attach() as live:
        id, start = live.session_id, live.cursor
        await live.post("Go.")
        question = await opened_question(live, start)
        assert [meta.status for meta in SessionManager().list_sessions()] == ["waiting"]
        with pytest.raises(SessionBusyError):
            await agent.answer(id, question.id, True)
    assert (await agent.answer(id, question.id, True)).text == "paid 5"


async def test_a_live_answer_changes_arguments_and_is_not_shown_as_open_again(scripted):
    scripted.add(call("refund", amount=5), echo)
    async with await agent_of(scripted).attach() as live:
        start = live.cursor
        await live.post("Go.")
        question = await opened_question(live, start)
        with pytest.raises(ConfigError, match="still open"):
            await live.answer(question.id, "yes", arguments={"amount": "x"})
        assert await live.answer(question.id, "yes", arguments={"amount": 4}, reason="Less a fee.")
        assert "Less a fee." in (await live.idle()).text
    assert paid() == ["4 card"]
    assert await opened_question(live, start) is None


async def test_an_async_description_is_awaited(scripted):
    class Wipe(BaseTool):
        name, input_schema = "wipe", ToolInput

        def needs_permission(self, args):
            return True

        async def permission_description(self, args):
            return "Wipe 3 disks?"

        async def invoke(self, args, ctx):
            return "wiped"

    _, question = await waiting(scripted, call("wipe"), tools=[Wipe()])
    assert question.text.splitlines()[0] == "Wipe 3 disks?"


KILLED = """
import asyncio, os, signal, sys
from minimal_agent import Agent, tool
from minimal_agent.testing import ScriptedModel

point, session, question = sys.argv[1:]

def reach(name):
    if name == point:
        os.kill(os.getpid(), signal.SIGKILL)

@tool(needs_permission=lambda **_: reach("before") or True)
async def refund(amount: int, to: str = "card") -> str:
    "Pay money back."
    with open("refunds.txt", "a") as file:
        file.write(f"{amount} {to}\\n")
    reach("within")
    return "paid"

agent = Agent(ScriptedModel(lambda request: reach("after")).llm(), [refund])
asyncio.run(agent.answer(session, question, "yes", arguments={"amount": 4}))
"""


@pytest.mark.parametrize(("point", "told"), [("before", "paid 4"), ("within", "unknown"), ("after", "paid")])
async def test_after_a_kill_the_same_answer_finishes_the_turn(scripted, point, told):
    id, question = await waiting(scripted, call("refund", amount=5), echo)
    killed = subprocess.run([sys.executable, "-c", KILLED, point, id, question.id], check=False)
    assert killed.returncode == -signal.SIGKILL
    agent = agent_of(scripted)
    with pytest.raises(QuestionNotOpenError, match="another answer"):
        await agent.answer(id, question.id, "no")

    result = await agent.answer(id, question.id, "yes", arguments={"amount": 4})

    assert told in result.text and paid() == ["4 card"]
    assert '"amount": 4' in result.text
    runs = session_runs(SessionManager().records(id).directory)
    [execution] = [each for run in runs for call in run.calls for each in call.tool_executions]
    assert execution.status == (None if point == "within" else "ok")
