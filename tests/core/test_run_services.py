"""What is passed to one run: its services, and a prompt that is a function of them."""

import asyncio
import gc
import weakref
from dataclasses import dataclass
from functools import partial

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, BaseTool, ConfigError, Inject, Role, SessionView, ToolContext, hookimpl, tool
from minimal_agent.audit import verify_session
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools.builtin import SpawnAgents
from minimal_agent_plugins.replay.api import assert_replays
from tests.support import until


@dataclass
class Customer:
    name: str


ALICE, BOB = {Customer: Customer("alice")}, {Customer: Customer("bob")}


@tool(name="who", read_only=True)
async def marked(customer: Inject[Customer]) -> str:
    return customer.name


@tool(name="who", read_only=True)
async def unmarked(customer: Customer) -> str:
    return customer.name


class Nothing(BaseModel):
    pass


class Who(BaseTool):
    name, input_schema = "who", Nothing

    async def invoke(self, args, ctx, *, customer: Customer):
        return customer.name


class Account:
    name, placement = "account", "run"

    async def gather(self, session, *, customer: Customer):
        return f"account of {customer.name}"


def greeting(customer: Customer) -> str:
    return f"You serve {customer.name}."


def echo_who(request):
    last = request.messages[-1]
    return last.text if last.role is Role.TOOL else call("who")


def on_the_record(agent, result):
    folder = agent.session_manager.base_dir / result.session_id
    assert verify_session(folder).ok
    assert assert_replays(agent, folder).matched


@pytest.mark.parametrize("who", [marked, unmarked, Who()])
async def test_a_runs_service_goes_over_the_agents_for_that_run_alone(who):
    agent = Agent(ScriptedModel(echo_who).llm(), [who], services=BOB)
    session = await agent.create_session()
    assert (await agent.ask("Who?", session=session, services=ALICE)).text == "alice"
    assert (await agent.ask("Who?", session=session)).text == "bob"


async def test_a_type_that_only_a_run_gives_must_be_marked():
    model = ScriptedModel(echo_who)
    with pytest.raises(ConfigError, match=r"Annotate it as Inject\[Customer\]"):
        await Agent(model.llm(), [unmarked]).ask("Who?", services=ALICE)
    assert not model.requests


async def test_a_type_that_only_a_run_gives_is_not_the_models_to_fill():
    model = ScriptedModel([call("who", customer={"name": "bob"}), call("who"), "Done."])
    agent = Agent(model.llm(), [marked])
    result = await agent.ask("Who?", services=ALICE)
    assert not model.requests[0].tools[0].parameters["properties"]
    forged, honest = (each.text for each in result.messages if each.role is Role.TOOL)
    assert forged != "bob" and honest == "alice"
    on_the_record(agent, result)


async def test_a_later_run_that_leaves_a_service_out_does_not_hand_it_to_the_model():
    first = await Agent(ScriptedModel(echo_who).llm(), [marked]).ask("Who?", services=ALICE)
    model = ScriptedModel(echo_who)
    with pytest.raises(ConfigError, match="who needs a Customer"):
        await Agent(model.llm(), [unmarked]).ask("Who?", session=first.session_id)
    assert not model.requests


@pytest.mark.parametrize(
    "needy", [{"tools": [marked]}, {"tools": [Who()]}, {"prompt": greeting}, {"context_sources": [Account()]}]
)
async def test_a_missing_service_fails_before_the_message_is_stored(needy):
    model = ScriptedModel(["Hello."])
    agent = Agent(model.llm(), **needy)
    session = await agent.create_session()
    await agent.ask("Hi.", session=session, services=ALICE)
    with pytest.raises(ConfigError, match=r"needs a Customer.*services=\{Customer: \.\.\.\}"):
        await agent.ask("Again.", session=session)
    assert len(model.requests) == 1 and len(session.view.transcript) == 2


async def test_runs_at_once_see_only_their_own():
    names = [f"user{number}" for number in range(20)]
    everyone = asyncio.Barrier(len(names))

    @tool(read_only=True)
    async def who(ctx: ToolContext) -> str:
        await everyone.wait()
        return (await ctx.session.provide(Customer)).name

    def answer(request):
        if request.messages[-1].role is not Role.TOOL:
            return call("who")
        return " ".join(each.text for each in request.messages)

    agent = Agent(ScriptedModel(answer).llm(), [who], prompt=greeting, context_sources=[Account()])
    results = await asyncio.gather(*(agent.ask("Who?", services={Customer: Customer(n)}) for n in names))
    for name, result in zip(names, results, strict=True):
        assert [word.strip(".") for word in result.text.split() if "user" in word] == [name] * 3


async def test_they_reach_a_sub_agent():
    spawn = call("spawn_agents", agents=[{"task": "Who?"}])
    model = ScriptedModel([spawn, call("who"), echo_who, echo_who])
    agent = Agent(model.llm(), [marked, SpawnAgents()])
    result = await agent.ask("Go.", services=ALICE)
    assert "alice" in result.text
    assert not next(each for each in model.requests[1].tools if each.name == "who").parameters["properties"]
    on_the_record(agent, result)


async def test_a_sub_agent_in_the_background_keeps_those_of_the_run_that_started_it():
    child, later, tasks = Agent(ScriptedModel(echo_who).llm(), [marked]), asyncio.Event(), []

    async def work(session):
        await later.wait()
        with session.spawn(spawned_by="start", task="Who?") as scope:
            return (await child.ask("Who?", session=child.new_context(scope))).text

    @tool
    async def start(ctx: ToolContext) -> None:
        tasks.append(session.tasks.spawn(work(ctx.session), name="child"))

    @tool
    async def collect() -> str:
        later.set()
        return await tasks[0]

    agent = Agent(
        ScriptedModel([call("start"), "Started.", call("collect"), echo_who]).llm(), [start, collect]
    )
    session = await agent.create_session()
    await agent.ask("Start.", session=session, services=ALICE)
    assert (await agent.ask("Collect.", session=session, services=BOB)).text == "alice"


async def test_they_are_borrowed_and_not_kept():
    class Pool(Customer):
        async def __aenter__(self):
            raise AssertionError("entered")

    pool = Pool("alice")
    agent = Agent(ScriptedModel(echo_who).llm(), [marked])
    session = await agent.create_session()
    result = await agent.ask("Who?", session=session, services={Customer: pool})
    kept = weakref.ref(pool)
    del pool
    assert result.text == "alice"

    def is_gone():
        gc.collect()
        return kept() is None

    await until(is_gone)  # a timer that the run set holds it for a moment


@pytest.mark.parametrize("services", [{"customer": 1}, {str: "x"}, [Customer("a")], {1: 2}])
async def test_services_that_are_not_by_type_are_refused(services):
    with pytest.raises(ConfigError, match="services"):
        await Agent(ScriptedModel().llm()).ask("Hi.", services=services)


async def test_a_prompt_function_is_called_once_in_each_run_and_replays():
    class Rules:
        name = "rules"

        async def gather(self, session):
            return "No refunds."

    calls = []

    async def prompt(customer: Customer, session: SessionView) -> str:
        calls.append(customer.name)
        return f"You serve {customer.name}, who said {session.transcript[-1].text}"

    model = ScriptedModel(echo_who)
    agent = Agent(model.llm(), [marked], prompt=prompt, context_sources=[Rules()])
    session = await agent.create_session()
    await agent.ask("One.", session=session, services=ALICE)
    await agent.ask("Two.", session=session, services=BOB)
    result = await agent.ask("Three.", session=session.session_id, services=BOB)

    systems = [request.messages[0].text for request in model.requests]
    expected = ["alice, who said One.", "bob, who said Two.", "bob, who said Three."]
    assert [text.splitlines()[0] for text in systems] == [
        f"You serve {e}" for e in expected for _ in range(2)
    ]
    assert all("No refunds." in text for text in systems)
    on_the_record(agent, result)
    assert calls == ["alice", "bob", "bob"]


class Greeter:
    def __call__(self, customer: "Customer") -> str:
        return greeting(customer)

    def method(self, *, customer: Inject[Customer], mood: str = "calm") -> str:
        return greeting(customer)


@pytest.mark.parametrize(
    "prompt",
    [
        Greeter(),
        Greeter().method,
        partial(lambda name: f"You serve {name}.", name="alice"),
        lambda session: f"You serve {session.transcript[0].text}.",
    ],
)
async def test_any_callable_is_a_prompt(prompt):
    model = ScriptedModel(["Hello."])
    await Agent(model.llm(), prompt=prompt).ask("alice", services=ALICE)
    assert model.requests[0].messages[0].text == "You serve alice."


@pytest.mark.parametrize(
    ("prompt", "kind", "words"),
    [
        (lambda ctx: "", ConfigError, "'ctx' by its type"),
        (lambda: None, ConfigError, "must return text"),
        (lambda: {}["plan"], KeyError, "plan"),
    ],
)
async def test_a_prompt_function_that_fails_stops_the_run(prompt, kind, words):
    model = ScriptedModel(["Hello."])
    with pytest.raises(kind, match=words):
        await Agent(model.llm(), prompt=prompt).ask("Hi.")
    assert not model.requests


async def test_they_follow_a_handoff():
    billing = Agent(
        ScriptedModel([call("who"), echo_who]).llm("other"), [marked], name="billing", prompt=greeting
    )
    desk = Agent(
        ScriptedModel([call("transfer_to_billing")]).llm(), prompt=lambda: "Route.", handoffs=[billing]
    )
    result = await desk.ask("Who?", services=ALICE)
    assert (result.text, result.agent) == ("alice", "billing")
    on_the_record(desk, result)


async def test_they_go_over_those_of_an_agent_that_is_a_tool():
    model = ScriptedModel(echo_who)
    clerk = Agent(model.llm(), [marked], name="clerk", prompt=greeting, services=BOB)
    agent = Agent(ScriptedModel([call("clerk", task="Who?"), echo_who]).llm(), [clerk.as_tool()])
    assert (await agent.ask("Go.", services=ALICE)).text == "alice"
    assert model.requests[0].messages[0].text == "You serve alice."


async def test_an_answer_brings_them_again_and_forces_no_second_call():
    @tool(name="who", needs_permission=True)
    async def guarded(customer: Inject[Customer]) -> str:
        return customer.name

    model = ScriptedModel(echo_who)
    agent = Agent(model.llm(), [guarded], prompt=greeting, options={"tool_choice": "who"})
    history = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    waiting = await agent.ask("Who?", history=history, services=ALICE, defer=True)
    result = await agent.answer(waiting.session_id, waiting.questions[0].id, "yes", services=ALICE)
    assert result.output == "alice"
    assert ["tool_choice" in each.options for each in model.requests] == [True, False]
    assert result.messages[2:] == waiting.new_messages + result.new_messages
    on_the_record(agent, result)


async def test_a_stream_and_its_validator_get_them():
    seen = []

    def check(text: str, customer: Customer) -> None:
        seen.append(customer.name)

    agent = Agent(ScriptedModel(echo_who).llm(), [marked])
    *_, result = [event async for event in agent.stream("Who?", services=ALICE, validate=check)]
    assert (result.output, seen, len(result.new_messages)) == ("alice", ["alice"], 4)


async def test_a_plugins_tool_gets_them():
    class Shop:
        @hookimpl
        def register_tools(self):
            return [marked]

    agent = Agent(ScriptedModel(echo_who).llm(), plugins=[Shop()])
    assert (await agent.ask("Who?", services=ALICE)).text == "alice"
