"""Tools as people write them: plain functions, any docstring, any result, permission on a condition."""

import itertools
import json
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import numpy as np
import pytest
from pydantic import BaseModel

from minimal_agent import Agent, ConfigError, Inject, Role, ToolContext, tool
from minimal_agent.llm import ImagePart, LLMTool, TextPart
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import MAX_YIELDED, ToolInput

GOOGLE = """Book a room.

Args:
    city (str): Where, such as
        Oslo: the capital.

    nights: How long.

Returns:
    The booking.
"""
NUMPY = """Book a room.

Parameters
----------
city : str
    Where, such as
    Oslo: the capital.

nights
    How long.

Returns
-------
str
    The booking.
"""
SPHINX = """Book a room.

:param str city: Where, such as
    Oslo: the capital.
:param nights: How long.
:type nights: int
:returns: The booking.
"""


@pytest.mark.parametrize(
    ("doc", "rest"),
    [
        (GOOGLE, "Returns:\n    The booking."),
        (GOOGLE.replace("Args", "Parameters"), "Returns:\n    The booking."),
        (NUMPY, "Returns\n-------\nstr\n    The booking."),
        (SPHINX, ":returns: The booking."),
    ],
    ids=["google", "google parameters", "numpy", "sphinx"],
)
def test_a_docstring_describes_the_parameters_and_loses_nothing(doc, rest):
    def book(city: str, nights: int): ...

    book.__doc__ = doc
    offered = tool(book).as_llm_tool()
    described = {name: each["description"] for name, each in offered.parameters["properties"].items()}
    assert described == {"city": "Where, such as Oslo: the capital.", "nights": "How long."}
    assert offered.description == f"Book a room.\n\n{rest}"


def test_an_optional_field_keeps_its_whole_type():
    class Find(ToolInput):
        key: int | str | None = None
        extra: Any = None
        limit: int | None = None

    assert LLMTool.from_model(Find).parameters["properties"] == {
        "key": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
        "extra": {},
        "limit": {"type": "integer"},
    }


async def sent_after(made, name="get", **arguments):
    """What the model is sent in answer to one call."""
    model = ScriptedModel([call(name, **arguments), "Done."])
    await Agent(model.llm(), [made]).ask("Go.")
    messages = model.requests[1].messages
    return messages[[each.role for each in messages].index(Role.TOOL) :]


def yields():
    yield from ("a", 2)


async def yields_later():
    yield "a"
    yield 2


async def returns_a_generator():
    return yields()


def breaks():
    yield "a"
    raise OSError("the disk is gone")


class Reading(BaseModel, arbitrary_types_allowed=True):
    values: np.ndarray


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (yields, '["a", 2]'),
        (yields_later, '["a", 2]'),
        (returns_a_generator, '["a", 2]'),
        (lambda: {"rows": map(str, range(2))}, '{"rows": ["0", "1"]}'),
        (lambda: {"a": 1}.keys(), '["a"]'),
        (breaks, "tool error: OSError: the disk is gone"),
        (lambda: {np.int64(1): np.float32(0.5), "ok": np.bool_(True)}, '{"1": 0.5, "ok": true}'),
        (lambda: (np.float64(1.5), np.eye(2, dtype=int)), "[1.5, [[1, 0], [0, 1]]]"),
        (lambda: np.zeros(1001, dtype=int), json.dumps([0] * 1001)),
        (lambda: Reading(values=np.arange(2)), '{"values": [0, 1]}'),
        (lambda: b"\x89PNG", "<4 bytes>"),
        (lambda: TextPart(text="Plain."), "Plain."),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
async def test_a_result_is_its_values(function, text):
    assert [each.text for each in await sent_after(tool(name="get")(function))] == [text]


async def count_later():
    for number in itertools.count():
        yield number


@pytest.mark.parametrize("endless", [lambda: itertools.count(), count_later])
async def test_a_generator_with_no_end_is_stopped(endless):
    made = tool(name="count")(endless)
    values = await made.invoke(made.input_schema(), ToolContext())
    assert values[-2:] == [MAX_YIELDED - 1, "<stopped after 100,000 values>"]


IMAGE = ImagePart.from_bytes(b"GIF89a", "image/gif")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (IMAGE, "<image attached below>"),
        (("Sales", IMAGE), '["Sales", "<image attached below>"]'),
        ({"charts": [IMAGE]}, '{"charts": ["<image attached below>"]}'),
    ],
)
async def test_an_image_is_shown_as_one(value, text):
    result, media = await sent_after(tool(name="get")(lambda: value))
    assert result.text == text and media.content == [IMAGE]
    assert IMAGE.image_url.url == "data:image/gif;base64,R0lGODlh"


def test_an_image_from_a_path(tmp_path):
    (tmp_path / "a.JPG").write_bytes(b"\xff\xd8")
    assert ImagePart.from_path(tmp_path / "a.JPG") == ImagePart.from_bytes(b"\xff\xd8", "image/jpeg")
    with pytest.raises(ValueError, match="not named as a PNG"):
        ImagePart.from_path(tmp_path / "notes.txt")


async def test_a_function_needs_no_decorator(scripted):
    def double(number: int) -> int:
        return number * 2

    @wraps(double)
    def louder(number: int):
        return double(number) + 1

    assert (await sent_after(double, "double", number=4))[0].text == "8"
    assert Agent(scripted.llm(), [double]).tools[0] is Agent(scripted.llm(), [double]).tools[0]
    assert (await sent_after(wraps(double)(louder), "double", number=4))[0].text == "9"
    assert (await sent_after(partial(double, 5), "double"))[0].text == "10"
    with pytest.raises(ConfigError, match="lambda has no name"):
        Agent(scripted.llm(), [lambda: 1])
    for wrong in ("double", Reading):
        with pytest.raises(ConfigError, match="is not a tool"):
            Agent(scripted.llm(), [wrong])


@dataclass
class Customer:
    allowance: int


@dataclass
class Policy:
    most: int


def refund(amount: int, customer: Inject[Customer], ctx: ToolContext, fee: int = 0):
    return f"refunded {amount}"


async def over_the_policy(amount, policy: Inject[Policy], context: ToolContext):
    return context.tool_call_id and amount > policy.most


def over_an_unmarked_policy(amount, policy: Policy):
    return amount > policy.most


async def asked_about(made, *amounts):
    """The amounts that the person was asked about, and each call's result. The person refuses."""
    model, asked = ScriptedModel([*(call("refund", amount=each) for each in amounts), "Done."]), []
    agent = Agent(model.llm(), [made], services={Customer: Customer(100), Policy: Policy(100)})
    await agent.ask("Go.", permission_callback=lambda _, text: asked.append(text))
    results = [request.messages[-1].text for request in model.requests[1:]]
    return [json.loads(text.removeprefix("refund "))["amount"] for text in asked], results


@pytest.mark.parametrize(
    "condition",
    [
        lambda amount, **_: amount > 100,
        lambda amount, fee: amount + fee > 100,
        lambda **given: given["amount"] > given["customer"].allowance,
        lambda amount, customer, ctx: ctx.tool_call_id and amount > customer.allowance,
        lambda amount, most=100: amount > most,
        over_the_policy,
        over_an_unmarked_policy,
    ],
)
async def test_permission_is_asked_only_when_the_condition_holds(condition):
    asked, results = await asked_about(tool(needs_permission=condition)(refund), 100, "101")
    assert asked == [101]
    assert results[0] == "refunded 100" and results[1].startswith("permission denied")


async def test_a_condition_gets_the_services_of_its_run(scripted):
    agent = Agent(scripted.llm(), [tool(needs_permission=over_the_policy)(refund)])
    scripted.add(call("refund", amount=50), "Done.", call("refund", amount=50))
    for most, status in [(100, "completed"), (10, "waiting")]:
        result = await agent.ask("Go.", services={Customer: Customer(0), Policy: Policy(most)}, defer=True)
        assert result.status == status


async def test_the_condition_of_a_method_may_take_self():
    class Shop:
        most = 100

        @tool(needs_permission=lambda self, amount: amount > self.most)
        def refund(self, amount: int): ...

    assert (await asked_about(Shop().refund, 100, 101))[0] == [101]


async def test_a_condition_that_raises_refuses_the_call():
    asked, [result] = await asked_about(tool(needs_permission=lambda amount: 1 / amount)(refund), 0)
    assert not asked and result.startswith("permission denied: the check failed: ZeroDivisionError")


async def test_a_tool_that_wraps_one_with_a_condition_always_asks():
    inner = tool(needs_permission=lambda fee, **_: fee > 0)(refund)
    assert (await asked_about(tool(partial(inner, fee=5)), 1))[0] == [1]


def misspelt(amuont: int): ...


@pytest.mark.parametrize("condition", [lambda amuont, **_: True, misspelt])
def test_a_condition_with_an_unknown_parameter_fails_at_definition(condition):
    with pytest.raises(ConfigError, match=r"'amuont'.*\(amount, customer, ctx, fee\)"):
        tool(needs_permission=condition)(refund)


async def test_a_condition_with_a_missing_service_fails_before_the_first_call(scripted):
    made = tool(needs_permission=over_the_policy)(refund)
    with pytest.raises(ConfigError, match="needs a Policy"):
        await Agent(scripted.llm(), [made], services={Customer: Customer(1)}).ask("Go.")
    assert not scripted.requests
