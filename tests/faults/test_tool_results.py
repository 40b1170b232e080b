"""Results and approvals that a program did not spell as expected."""

import json
from dataclasses import dataclass, field
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from minimal_agent import Agent, tool
from minimal_agent.testing import Raw, call


class Account(BaseModel):
    name: str
    ssn: str = Field(exclude=True)


@dataclass
class Found:
    account: Account
    token: str = field(default="hidden", repr=False)


@dataclass
class Row:
    name: str
    fee: Decimal


@dataclass
class Masked:
    token: str

    def __repr__(self):
        return "Masked(***)"


class Unprintable:
    def __str__(self):
        raise ValueError("no text")


ACCOUNT = Account(name="a", ssn="123")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ((ACCOUNT, 1), '[{"name": "a"}, 1]'),
        (Found(ACCOUNT), '{"account": {"name": "a"}}'),
        ([Found(ACCOUNT)], '[{"account": {"name": "a"}}]'),
        ((1, 2), "(1, 2)"),
        (Row("a", Decimal("1.10")), '{"name": "a", "fee": "1.10"}'),
        (Masked("hidden"), "Masked(***)"),
        ({"receipt": b"\x89PNG", "note": b"paid"}, '{"receipt": "<4 bytes>", "note": "paid"}'),
        (Unprintable(), "The call succeeded, but its result cannot be shown: ValueError: no text"),
    ],
)
async def test_a_result_shows_no_excluded_field_and_is_no_error(scripted, value, text):
    scripted.add(call("get"), "Done.")
    await Agent(scripted.llm(), [tool(name="get")(lambda: value)]).ask("Go.")
    assert scripted.requests[-1].messages[-1].text == text


@pytest.mark.parametrize(("typed", "runs"), [("no", False), ("n", False), ("Yes\n", True), (1, True)])
async def test_a_callback_that_returns_what_was_typed(scripted, typed, runs):
    scripted.add(call("refund"), "Done.")
    refund = tool(name="refund", needs_permission=True)(lambda: "refunded")
    await Agent(scripted.llm(), [refund]).ask("Go.", permission_callback=lambda *_: typed)
    assert (scripted.requests[-1].messages[-1].text == "refunded") is runs


def completion(message, finish_reason, **more):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return Raw(json.dumps({"choices": [choice], **more}).encode())


async def test_output_that_the_server_did_not_count_is_not_free(model):
    model.add(completion({"content": "word " * 2000}, "stop", usage={"prompt_tokens": 200}))
    usage = (await Agent(model.llm()).ask("Go.")).usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.estimated) == (200, 2500, True)
