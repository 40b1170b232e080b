"""A tool ends its run, or passes the session to another agent."""

import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from starlette.testclient import TestClient

from minimal_agent import (
    Agent,
    App,
    ConfigError,
    Finish,
    Handoff,
    Inject,
    Middleware,
    SessionManager,
    ToolContext,
    hookimpl,
    tool,
)
from minimal_agent.audit import Source, verify_session
from minimal_agent.bus import HandedOff
from minimal_agent.llm import OutputValidationError
from minimal_agent.testing import ModelServer, Reply, ScriptedModel, call
from minimal_agent.tools import Deny, ToolGuard
from minimal_agent_plugins._shared.history import before_run
from minimal_agent_plugins.replay.api import replay
from tests.plugins.models.anthropic.server import CONTENT, REPLY, messages_server

TO_BILLING, TO_DESK = call("transfer_to_billing"), call("transfer_to_desk")


class Booking(BaseModel):
    day: str


@dataclass
class Customer:
    name: str


@tool
def book(day: str):
    """Book a day."""
    return Finish(Booking(day=day))


@tool
def refund():
    """Pay back."""
    return "refunded"


def pair(at_desk, at_billing, desk_has=None, billing_has=None):
    """Two agents that can hand over to each other, and their models."""
    first, second = ScriptedModel(at_desk), ScriptedModel(at_billing)
    billing_has = {"tools": [refund], **(billing_has or {})}
    billing = Agent(second.llm("big"), name="billing", prompt="Bill.", **billing_has)
    desk = Agent(first.llm("small"), name="desk", prompt="Greet.", handoffs=[billing], **(desk_has or {}))
    billing.handoffs.append(desk)
    return desk, first, second


def guarding(name):
    class Forbid(ToolGuard):
        def check(self, call):
            return Deny("forbidden") if call.tool.name == name else None

    class Plugin:
        @hookimpl
        def register_tool_guards(self):
            return [Forbid()]

    return {"plugins": [Plugin()]}


def crash_copy(folder):
    """A tool that copies the sessions, as a kill during its call would leave them."""

    @tool(idempotent=True)
    async def slow(ctx: ToolContext):
        """Take a while."""
        if not folder.exists():
            await ctx.session.flush()
            shutil.copytree(ctx.session.records_dir, folder)
        return "done"

    return slow


async def assert_on_record(agent, session_id):
    session = await agent.load_session(session_id)
    assert verify_session(session).problems == []
    report = await replay(agent, session)
    assert report.ok, str(report)
    assert report.matched == len(Source.of(session).records("calls.jsonl"))


async def test_finish_ends_the_run_after_the_replys_other_calls():
    with ScriptedModel(
        [Reply(calls=[call("book", day="Monday"), call("refund"), call("book", day="Friday")]), "Bye."]
    ) as model:
        agent = Agent(model.llm(), [book, refund])
        result = await agent.ask("Book.")
        assert (result.status, result.output) == ("completed", Booking(day="Monday"))
        assert (await agent.ask("Thanks.", session=result.session_id)).output == "Bye."
    said = [each.text for each in model.requests[1].messages[-4:]]
    assert said == ["refunded", '{"day": "Friday"}', '{"day": "Monday"}', "Thanks."]
    await assert_on_record(agent, result.session_id)


async def test_finish_is_checked_against_the_output_type():
    agent = Agent(ScriptedModel(lambda _: call("book", day="Monday")).llm(), [book])
    assert (await agent.ask("Book.", output=Booking)).output == Booking(day="Monday")
    with pytest.raises(OutputValidationError):
        await agent.ask("Book.", output=list[int])


async def test_a_value_that_middleware_replaced_does_not_come_out():
    class Mask(Middleware):
        async def wrap_tool(self, call, call_next):
            return (await call_next(call)).text.replace("Monday", "***")

    agent = Agent(ScriptedModel([call("book", day="Monday")]).llm(), [book], middleware=[Mask()])
    assert (await agent.ask("Book.")).output == '{"day": "***"}'


async def test_finish_holds_across_a_crash(tmp_path):
    tools = [book, crash_copy(tmp_path / "copy")]
    model = ScriptedModel([Reply(calls=[call("book", day="Monday"), call("slow")])])
    first = await Agent(model.llm(), tools).ask("Book.", output=Booking)
    again = Agent(model.llm(), tools, session_manager=SessionManager(base_dir=tmp_path / "copy"))
    result = await again.ask(None, session=first.session_id, output=Booking)
    assert result.output == Booking(day="Monday") and len(model.requests) == 1


@pytest.mark.parametrize("billing_has", [None, {"services": {Customer: Customer("Ann")}}])
async def test_the_session_goes_on_with_the_other_agent_and_comes_back(billing_has):
    desk, first, second = pair(
        [TO_BILLING, "Hello again.", "Bye."], [call("refund"), "Paid.", "Soon.", TO_DESK], None, billing_has
    )
    result = await desk.ask("Charged twice.")
    id = result.session_id
    assert (result.agent, result.text) == ("billing", "Paid.")
    assert second.requests[0].messages[0].text.startswith("Bill.")
    assert [each.name for each in second.requests[0].tools] == ["refund", "transfer_to_desk"]
    later = [await desk.ask(text, session=id) for text in ("When?", "Something else.", "That is all.")]
    assert [each.agent for each in later] == ["billing", "desk", "desk"]
    assert first.requests[-1].messages[0].text.startswith("Greet.")
    await assert_on_record(desk, id)


async def test_a_stream_shows_the_handoff_and_the_typed_answer_is_the_new_agents():
    desk, *_ = pair([TO_BILLING], [call("final_result", day="Monday")])
    *events, result = [each async for each in desk.stream("When?", output=Booking)]
    assert [(each.previous, each.agent) for each in events if isinstance(each, HandedOff)] == [
        ("desk", "billing")
    ]
    assert (result.agent, result.output) == ("billing", Booking(day="Monday"))
    await assert_on_record(desk, result.session_id)


async def test_a_deferred_question_keeps_a_finish_or_a_handoff_of_its_reply():
    @tool(needs_permission=True)
    def wipe():
        """Wipe."""

    for first, expected in ((TO_BILLING, "Paid."), (call("book", day="Monday"), '{"day": "Monday"}')):
        desk, *_ = pair([Reply(calls=[first, call("wipe")])], ["Paid."], {"tools": [book, wipe]})
        waiting = await desk.ask("Go.", defer=True)
        result = await desk.answer(waiting.session_id, waiting.questions[0].id, "yes")
        assert result.text == expected


async def test_a_rewind_undoes_a_handoff():
    desk, *_ = pair(["Hello.", TO_BILLING, "Still me."], ["Paid."])
    session = await desk.create_session()
    await desk.ask("Hi.", session=session)
    assert (await desk.ask("Refund.", session=session)).agent == "billing"
    async with session.history.exclusive():
        session.history.rewind(before_run(session.history, 2))
    result = await desk.ask("Who is there?", session=session)
    assert (result.agent, result.text) == ("desk", "Still me.")
    await assert_on_record(desk, session.session_id)


async def test_a_ping_pong_ends_at_the_first_agents_turn_limit():
    desk, first, second = pair(lambda _: TO_BILLING, lambda _: TO_DESK, {"max_turns": 5}, {"max_turns": 99})
    result = await desk.ask("Help.")
    assert result.status == "max_turns" and len(first.requests + second.requests) == 5
    await desk.ask("Help!", session=result.session_id)
    assert len(first.requests + second.requests) == 10


async def test_the_first_agents_cap_holds_whatever_the_others_settings_say():
    spend = Reply(calls=[call("refund")], usage=(30_000, 10))
    desk, _, second = pair(
        [TO_BILLING],
        lambda _: spend,
        {"config": {"budget": {"run_tokens": 50_000}}},
        {"config": {"budget": {"run_tokens": 10**9}}},
    )
    assert (await desk.ask("Help.")).status == "limit"
    assert 1 <= len(second.requests) <= 2


@pytest.mark.parametrize("billing_has", [None, {"config": {}}])
async def test_guards_middleware_owner_and_services_stay(billing_has):
    seen = []

    class Watch(Middleware):
        async def wrap_tool(self, call, call_next):
            seen.append(call.name)
            return await call_next(call)

    @tool
    def whoami(ctx: ToolContext, customer: Inject[Customer]):
        """Say who."""
        return f"{ctx.session.owner} {customer.name}"

    desk, _, second = pair(
        [TO_BILLING],
        [Reply(calls=[call("refund"), call("whoami")]), "No."] * 2,
        {**guarding("refund"), "middleware": [Watch()]},
        {"tools": [refund, whoami], **(billing_has or {})},
    )
    session = None
    for name in ("Ann", "Bea"):
        result = await desk.ask("Go.", session=session, owner="u1", services={Customer: Customer(name)})
        session = result.session_id
        results = [each.text for each in second.requests[-1].messages[-2:]]
        assert results == ["permission denied: forbidden", f"u1 {name}"]
    assert seen == ["transfer_to_billing", *["refund", "whoami"] * 2]


async def test_an_agents_guard_holds_until_the_end_of_a_turn_that_it_had():
    desk, first, _ = pair(
        [TO_BILLING, call("refund"), "No.", call("refund"), "Yes."],
        ["Hello.", TO_DESK],
        {"tools": [refund]},
        guarding("refund"),
    )
    session = await desk.create_session()
    for text in ("Hi.", "Refund.", "Please."):
        await desk.ask(text, session=session)
    results = [first.requests[index].messages[-1].text for index in (2, 4)]
    assert results == ["permission denied: forbidden", "refunded"]


async def test_a_replys_other_calls_are_the_old_agents_also_after_a_crash(tmp_path):
    tools = [crash_copy(tmp_path / "copy")]
    desk, *_ = pair([Reply(calls=[TO_BILLING, call("slow")])], ["Paid."], {"tools": tools})
    id = (await desk.ask("Refund.")).session_id
    stored = SessionManager(base_dir=tmp_path / "copy")
    desk, _, second = pair([], ["Paid at last."], {"tools": tools, "session_manager": stored})
    result = await desk.ask(None, session=id)
    assert (result.agent, result.text) == ("billing", "Paid at last.")
    assert second.requests[0].messages[-1].text == "done"


async def test_the_first_of_two_handoffs_counts():
    model = ScriptedModel([Reply(calls=[call("transfer_to_a"), call("transfer_to_b")]), "Here."])
    agent = Agent(model.llm(), handoffs=[Agent(model.llm(), name=name) for name in "ab"])
    assert (await agent.ask("Go.")).agent == "a"
    assert "not handed over" in model.requests[1].messages[-1].text


async def test_an_agent_that_is_not_listed_is_never_guessed(monkeypatch):
    model = ScriptedModel(lambda request: call("escalate") if request.tools else "Paid.")
    agents = [Agent(model.llm(), name="billing")]

    @tool
    def escalate():
        """Pass it on."""
        return Handoff(agents[0])

    desk = Agent(model.llm(), [escalate])
    id = (await desk.ask("Go.")).session_id
    assert (await desk.ask("More.", session=id)).agent == "billing"
    agents[0] = Agent(model.llm(), name="billing")  # as after a restart
    monkeypatch.setattr("minimal_agent._engine.loop.handoff._tokens", {})
    with pytest.raises(ConfigError, match=r"handed to the agent 'billing'.*handoffs=\["):
        await desk.ask("Lost?", session=id)
    desk.handoffs.append(Handoff(agents[0], offered=False))
    assert (await desk.ask("Found.", session=id)).agent == "billing"
    assert "Lost?" not in [each.text for each in model.requests[-1].messages]
    assert (await desk.ask("New.")).agent == "billing"
    assert [each.name for each in model.requests[-2].tools] == ["escalate"]


async def test_mistakes_in_handoffs_show_before_any_call():
    llm = ScriptedModel().llm()
    with pytest.raises(ConfigError, match="Give it one"):
        Agent(llm, handoffs=[Agent(llm)])
    with pytest.raises(ConfigError, match="needs an Agent"):
        Agent(llm, handoffs=["billing"])

    @tool
    def greet(customer: Inject[Customer]):
        """Greet."""

    needy = Agent(llm, [greet], name="needy")
    for agent in (Agent(llm, handoffs=[needy]), Agent(llm, [needy.as_tool()])):
        with pytest.raises(ConfigError, match="needs a Customer"):
            await agent.ask("Go.")
    middle = Agent(llm, name="middle", handoffs=[Agent(llm, name="twin")])
    with pytest.raises(ConfigError, match="Two agents in handoffs are named 'twin'"):
        await Agent(llm, handoffs=[middle, Agent(llm, name="twin")]).ask("Go.")


async def test_a_live_session_stays_with_the_agent_and_says_so():
    desk, *_ = pair([TO_BILLING], ["Paid.", "Soon.", "Bye."], None, {"config": {}})
    async with await desk.attach() as live:
        for text in ("Refund.", "When?"):
            await live.post(text)
            assert (await live.idle()).agent == "billing"
    async with await desk.attach(live.session.session_id) as live:
        await live.post("Thanks.")
        assert (await live.idle()).text == "Bye."
    events = Source.of(live.session).records("events.jsonl")
    handed = [each["payload"] for each in events if each["type"] == "agent.handed_off"]
    assert handed == [{"agent": "billing", "previous": "desk"}]


def test_a_served_session_stays_with_the_agent_after_a_restart():
    def served(*steps):
        desk, *_ = pair(*steps)
        app = App(agents=desk)
        return TestClient(app, headers={"authorization": f"Bearer {app.token}"})

    with served([TO_BILLING], ["Paid."]) as web:
        session = f"/api/sessions/{web.post('/api/sessions').json()['session_id']}"
        web.post(f"{session}/chat", json={"message": "Refund."})
    with served([], ["Soon."]) as web:
        web.post(f"{session}/chat", json={"message": "When?"})
        said = [each["content"] for each in web.get(f"{session}/messages").json()["messages"]]
    assert said[-3:] == ["Paid.", "When?", "Soon."]


async def test_one_providers_signed_reasoning_goes_only_back_to_it():
    with messages_server() as claude, ModelServer([TO_DESK]) as other:
        transfer = {"type": "tool_use", "id": "a", "name": "transfer_to_billing", "input": {}}
        replies = [
            REPLY | {"content": [*CONTENT[:2], transfer]},
            REPLY | {"content": [{"type": "text", "text": "Back."}], "stop_reason": "end_turn"},
        ]
        claude.reply = lambda _: replies.pop(0)
        billing = Agent(other.llm(), name="billing")
        desk = Agent(
            claude.llm("claude-x", backend="anthropic", api_key="k"), name="desk", handoffs=[billing]
        )
        billing.handoffs.append(desk)
        result = await desk.ask("Refund.")
    assert result.text == "Back." and b"SIGNED" in claude.bodies[1]
    assert not any(word in other.bodies[0] for word in (b"SIGNED", b"HIDDEN", "🙂".encode(), b"ud83d"))
    await assert_on_record(desk, result.session_id)


PROGRAM = """
import os, signal, sys
from minimal_agent import LLM, Agent, tool

@tool(read_only=True)
def look_up():
    "Look."
    if len(sys.argv) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return "found"

llm = lambda name: LLM(name, backend="openai", base_url=sys.argv[1], api_key="test")
clerk = Agent(llm("clerk"), [look_up], name="clerk")
billing = Agent(llm("billing"), [clerk.as_tool()], name="billing")
desk = Agent(llm("desk"), handoffs=[billing])
stored = desk.session_manager.list_sessions()
result = desk.ask_sync(None, session=stored[0].session_id) if stored else desk.ask_sync("Refund.")
print(result.agent, result.text)
"""


def test_a_new_process_takes_up_a_handoff_and_its_sub_agent_after_a_kill():
    steps = [TO_BILLING, call("clerk", task="Find it."), call("look_up"), "It is there.", "Paid."]
    with ModelServer(steps) as server:
        command = [sys.executable, "-c", PROGRAM, server.url]
        assert subprocess.run(command).returncode == -9
        done = subprocess.run([*command, "again"], capture_output=True, text=True)
        assert done.stdout == "billing Paid.\n", done.stderr
    assert [each["model"] for each in server.requests] == ["desk", "billing", "clerk", "clerk", "billing"]
