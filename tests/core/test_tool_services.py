"""What an agent's `services` give its tools, and keep from the model."""

import asyncio
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NewType

import pytest
from pydantic import BaseModel, Field

import minimal_agent
from minimal_agent import Agent, BaseTool, ConfigError, ToolContext, tool
from minimal_agent.llm import ToolCall
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import dispatch
from minimal_agent.tools.builtin import SpawnAgents
from minimal_agent_plugins.replay.api import assert_replays


@dataclass
class Deps:
    customer: int


class Account(BaseModel):
    customer: int


Customer = NewType("Customer", int)


def by_keyword(*, deps: Deps):
    return deps.customer


def by_position(deps: Deps):
    return deps.customer


def optional(deps: Deps | None = None):
    return deps.customer


def annotated(deps: Annotated[Deps, Field(description="Who asks")]):
    return deps.customer


def a_model(deps: Account):
    return deps.customer


def a_new_type(deps: Customer):
    return deps


def balance(function=by_keyword):
    return tool(name="balance")(function)


def offered(request, name="balance"):
    return next(each.parameters for each in request.tools if each.name == name)


async def outcome(tools, *calls, **arguments):
    """The first request, and each call's result."""
    model = ScriptedModel([*calls, "Done."])
    await Agent(model.llm(), tools, **arguments).ask("Go.")
    return model.requests[0], *(request.messages[-1].text for request in model.requests[1:])


@pytest.mark.parametrize("function", [by_keyword, by_position, optional, annotated, a_model, a_new_type])
async def test_a_given_type_is_injected_and_never_offered(function):
    others = {a_model: {Account: Account(customer=7)}, a_new_type: {Customer: Customer(7)}}
    services = others.get(function, {Deps: Deps(7)})
    calls = call("balance", deps={"customer": 999}), call("balance")
    request, forged, honest = await outcome([balance(function)], *calls, services=services)
    assert offered(request)["properties"] == {} and "$defs" not in offered(request)
    assert forged.startswith("invalid arguments: deps") and honest == "7"


async def test_agents_that_share_a_tool_each_have_their_own_services():
    shared = balance()
    one, two = (ScriptedModel([call("balance"), "Done."]) for _ in range(2))
    agents = [Agent(model.llm(), [shared], services={Deps: Deps(n)}) for n, model in enumerate((one, two), 1)]
    for agent in agents:
        await agent.ask("Go.")
        assert agent.tools[0].as_llm_tool().parameters["properties"] == {}
    assert [model.requests[1].messages[-1].text for model in (one, two)] == ["1", "2"]
    request, result = await outcome([shared], call("balance", deps={"customer": 3}))
    assert "deps" in offered(request)["properties"] and result == "3"


async def test_a_run_with_services_replays(scripted):
    scripted.add(call("balance"), "Done.")
    agent = Agent(scripted.llm(), [balance()], services={Deps: Deps(7)})
    session = await agent.create_session()
    await agent.ask("Go.", session=session)
    assert scripted.requests[1].messages[-1].text == "7"
    await asyncio.to_thread(assert_replays, agent, session.session_dir)


async def test_a_spawned_agent_gets_them(scripted):
    scripted.add(call("spawn_agents", agents=[{"task": "Look."}]), call("balance"), "Seen.", "Done.")
    await Agent(scripted.llm(), [balance(), SpawnAgents()], services={Deps: Deps(7)}).ask("Go.")
    assert offered(scripted.requests[1])["properties"] == {}
    assert scripted.requests[2].messages[-1].text == "7"


@pytest.mark.parametrize(
    ("own", "expected"),
    [({}, "7"), ({"config": {"max_tool_calls": 3}}, "7"), ({"services": {Deps: Deps(8)}}, "8")],
)
async def test_a_sub_agent_of_ones_own_making_gets_them_unless_it_has_its_own(own, expected):
    model = ScriptedModel([call("balance"), "Seen."])
    inner = Agent(model.llm(), [balance()], **own)

    @tool
    async def consult(ctx: ToolContext):
        with ctx.session.spawn(spawned_by="consult", task="Look.") as scope:
            return (await inner.ask("Look.", session=inner.new_context(scope))).text

    await outcome([consult], call("consult"), services={Deps: Deps(7)})
    assert offered(model.requests[0])["properties"] == {}
    assert model.requests[1].messages[-1].text == expected


async def test_a_tool_that_dispatches_by_hand_cannot_pass_one_on():
    @tool
    async def relay(arguments: dict, ctx: ToolContext):
        request = ToolCall(id="inner", name="balance", arguments=arguments)
        return (await dispatch(request, {"balance": balance()}, ctx))[0].text

    calls = call("relay", arguments={"deps": {"customer": 999}}), call("relay", arguments={})
    _, forged, honest = await outcome([relay], *calls, services={Deps: Deps(7)})
    assert forged.startswith("invalid arguments") and honest == "7"


async def test_a_given_type_within_an_argument_is_refused(scripted):
    class Order(BaseModel):
        deps: list[Deps]

    class Place(BaseTool):
        name, input_schema = "place", Order

        async def invoke(self, args, ctx): ...

    @tool
    def place(order: Order): ...

    for each in (Place(), place):
        with pytest.raises(ConfigError, match="fill in a Deps within the arguments of place"):
            Agent(scripted.llm(), [each], services={Deps: Deps(7)})


@pytest.mark.parametrize("key", [str, "deps"])
def test_a_key_that_cannot_tell_a_service_from_an_argument_is_refused(scripted, key):
    with pytest.raises(ConfigError, match="NewType"):
        Agent(scripted.llm(), services={key: "x"})


async def test_inject_hides_a_parameter_whatever_the_agent_has(scripted):
    @tool
    def balance(deps: minimal_agent.Inject[Deps], account: minimal_agent.Inject[Account] | None = None):
        return [deps.customer, account]

    assert balance.as_llm_tool().parameters["properties"] == {}
    assert (await outcome([balance], call("balance"), services={Deps: Deps(7)}))[1] == "[7, null]"
    with pytest.raises(ConfigError, match=r"balance needs a Deps for 'deps'.*services=\{Deps: ...\}"):
        await Agent(scripted.llm(), [balance]).ask("Go.")
    assert not scripted.requests


async def test_a_service_may_hold_what_json_cannot():
    @dataclass
    class Shop:
        db: sqlite3.Connection

    @dataclass
    class Hooks:
        notify: Callable[[str], str]

    @tool
    async def count(shop: Shop, db: sqlite3.Connection, hooks: Hooks, table: str):
        return hooks.notify(table) if shop.db is db else "another"

    db = sqlite3.connect(":memory:")
    services = {Shop: Shop(db), sqlite3.Connection: db, Hooks: Hooks(str.upper)}
    request, result = await outcome([count], call("count", table="parts"), services=services)
    db.close()
    assert list(offered(request, "count")["properties"]) == ["table"] and result == "PARTS"


async def test_a_plugins_tool_gets_its_settings_and_the_programs_services(site):
    source = """
from dataclasses import dataclass
from pydantic import BaseModel
from minimal_agent import hookimpl, tool

class Rates(BaseModel):
    percent: int = 1

@dataclass
class Deps:
    customer: int

@tool
def balance(*, rates: Rates, deps: Deps):
    return [rates.percent, deps.customer]

@hookimpl
def register_tools():
    return [balance]
"""
    deps = __import__(site.install("bank", source)).Deps
    arguments = {"plugins": ["bank"], "config": {"bank": {"percent": 4}}, "services": {deps: deps(7)}}
    request, result = await outcome([], call("balance"), **arguments)
    assert offered(request)["properties"] == {} and result == "[4, 7]"


class Database:
    """As async drivers do, it commits and closes when its block is left."""

    def __init__(self, path):
        self.connection, self.entered = sqlite3.connect(path), False

    async def __aenter__(self):
        self.entered = True

    async def __aexit__(self, *_):
        self.connection.commit()
        self.connection.close()

    def __repr__(self):
        return "Database(marker-7f3a)"


async def test_a_service_is_borrowed(scripted, tmp_path, workspace):
    @tool
    async def order(*, db: Database):
        db.connection.execute("INSERT INTO orders VALUES (1)")

    db = Database(tmp_path / "shop.db")
    db.connection.execute("CREATE TABLE orders (id)")
    scripted.add(call("order"), "Done.")
    async with Agent(scripted.llm(), [order], services={Database: db}) as agent:
        await agent.ask("Go.")
    assert db.connection.in_transaction and not db.entered
    db.connection.close()
    stored = [path.read_bytes() for path in workspace.rglob("*") if path.is_file()]
    assert stored and not any(b"marker-7f3a" in each for each in stored)


async def test_the_methods_of_a_borrowed_object_are_its_own_affair():
    class Chain:
        def invoke(self, text, *, temperature: float):
            return text

    @tool
    def echo(*, chain: Chain):
        return chain.invoke("hello", temperature=0)

    assert (await outcome([echo], call("echo"), services={Chain: Chain()}))[1] == "hello"
