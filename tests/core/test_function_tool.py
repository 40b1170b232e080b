"""Which parameters of a callable the model is offered. Every annotation here is postponed."""

from __future__ import annotations

from functools import cache, partial, partialmethod, update_wrapper, wraps
from typing import TYPE_CHECKING

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, ConfigError, tool
from minimal_agent.testing import ScriptedModel, call

if TYPE_CHECKING:
    from decimal import Decimal

    from minimal_agent import ToolContext


def stock(depot: str, part: str) -> str:
    """Count a part."""
    return f"{part} in {depot}"


def passed_on(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def in_the_north(function):
    @wraps(function)
    def wrapper(part):
        return function("north", part)

    return wrapper


class Depot:
    default = "north"

    def __init__(self, name):
        self.name = name

    def stock(self, part: str) -> str:
        """Count a part."""
        return stock(self.name, part)

    __call__ = stock

    def anywhere(self, depot: str, part: str) -> str:
        """Count a part."""
        return stock(depot, part)

    northern = partialmethod(anywhere, depot="north")


def named(bound):
    return update_wrapper(bound, stock)


BINDINGS = {
    "named partial": lambda: named(partial(stock, depot="north")),
    "named partial by position": lambda: named(partial(stock, "north")),
    "bare partial": lambda: partial(stock, depot="north"),
    "nested partial": lambda: partial(named(partial(stock, depot="north"))),
    "wrapped partial": lambda: passed_on(named(partial(stock, depot="north"))),
    "cached partial": lambda: cache(named(partial(stock, depot="north"))),
    "partial of a wrapper": lambda: named(partial(passed_on(stock), depot="north")),
    "partial of a tool": lambda: partial(tool(stock), depot="north"),
    "partial of a method": lambda: partial(Depot("south").anywhere, depot="north"),
    "partialmethod": lambda: Depot("south").northern,
    "wrapper that binds": lambda: in_the_north(stock),
    "callable object": lambda: Depot("north"),
}


async def outcome(made, *arguments):
    """The tool as it was offered, and the result of each call."""
    model = ScriptedModel([*(call(made.name, **each) for each in arguments), "Done."])
    await Agent(model.llm(), [made]).ask("Go.")
    offered = next(each for each in model.requests[0].tools if each.name == made.name)
    return offered, *(request.messages[-1].text for request in model.requests[1:])


@pytest.mark.parametrize("binding", BINDINGS)
async def test_a_bound_argument_is_not_the_models(binding):
    made = tool(BINDINGS[binding]())
    offered, forged, honest = await outcome(made, {"part": "M4", "depot": "south"}, {"part": "M4"})
    assert offered.parameters["properties"] == {"part": {"title": "Part", "type": "string"}}
    assert offered.description == "Count a part."
    assert forged.startswith("invalid arguments: depot") and honest == "M4 in north"


async def test_a_partial_of_a_tool_still_asks():
    made = tool(partial(tool(needs_permission=True)(stock), "north"))
    assert (await outcome(made, {"part": "M4"}))[1].startswith("permission denied")


async def test_a_method_is_a_tool_of_each_instance(scripted):
    class Shop(Depot):
        @tool
        @passed_on
        def plain(self, part: str):
            return stock(self.name, part)

        @tool(read_only=True)
        async def awaited(self, part: str):
            return stock(self.name, part)

        @tool
        @classmethod
        def of_the_class(cls, part: str):
            return stock(cls.default, part)

        @tool
        @staticmethod
        def static(part: str):
            return stock("north", part)

    north, south = Shop("north"), Shop("south")
    for made in (north.plain, north.awaited, Shop.of_the_class, north.static, tool(north.stock)):
        offered, result = await outcome(made, {"part": "M4"})
        assert list(offered.parameters["properties"]) == ["part"] and result == "M4 in north"
    assert (await outcome(south.plain, {"part": "M4"}))[1] == south.plain("M4") == "M4 in south"
    assert north.plain == north.plain != south.plain and north.awaited.is_read_only
    with pytest.raises(ConfigError, match="plain is a method"):
        Agent(scripted.llm(), [Shop.plain])


async def test_names_for_the_type_checker_and_local_models_resolve():
    class Part(BaseModel):
        size: int

    def price(rate: Decimal, part: Part, ctx: ToolContext) -> Decimal:
        return f"{part.size * rate} {bool(ctx.tool_call_id)}"

    assert (await outcome(tool(partial(price, 2)), {"part": {"size": 4}}))[1] == "8 True"


def test_an_annotation_that_the_model_needs_and_that_does_not_resolve_is_named():
    def price(rate: Decimal): ...

    with pytest.raises(ConfigError, match=r"@tool price: the annotation of 'rate'.*Decimal"):
        tool(price)


async def test_an_optional_context_is_injected():
    @tool
    def where(ctx: ToolContext | None = None):
        return ctx.tool_call_id

    offered, result = await outcome(where, {})
    assert offered.parameters["properties"] == {} and result == "call_1_0"


class Query(BaseModel):
    words: str = ""


@pytest.mark.parametrize("name", ["find", "search"])
async def test_a_keyword_only_model_that_is_no_service_is_offered(name):
    def find(*, query: Query):
        return query.words

    find.__name__ = name  # "search" is a plugin's name too
    assert (await outcome(tool(find), {"query": {"words": "bolts"}}))[1] == "bolts"
