"""A key that the model misspelt never leaves a field at its default."""

from dataclasses import dataclass

import pytest
from pydantic import AliasChoices, BaseModel, Field

from minimal_agent import Agent, BaseTool, Message, Role
from minimal_agent.llm import OutputValidationError
from minimal_agent.testing import ScriptedModel, call


class Line(BaseModel):
    name: str
    count: int = 1


class Order(BaseModel):
    lines: list[Line]


@dataclass
class Plain:
    name: str
    count: int = 1


class Aliased(BaseModel):
    name: str
    count: int = Field(1, validation_alias=AliasChoices("count", "amount"))


class Open(Line, extra="allow"):
    pass


WRONG, RIGHT = '{"name": "bolt", "cuont": 40}', '{"name": "bolt", "count": 40}'


@pytest.mark.parametrize(
    ("kind", "form"), [(Line, "%s"), (Plain, "%s"), (Line | None, "%s"), (Order, '{"lines": [%s]}')]
)
async def test_an_answer_is_sent_back(kind, form):
    model = ScriptedModel([form % WRONG, form % RIGHT])
    assert "count=40" in repr((await Agent(model.llm()).ask("Go.", output=kind)).output)
    assert "'cuont' is none of the fields, which are name, count" in model.requests[1].messages[-1].text


@pytest.mark.parametrize(
    ("kind", "answer", "count"),
    [
        (Line, '{"name": "bolt"}', 1),
        (Line, '{"name": "bolt", "count": 40, "note": "Sure."}', 40),
        (Aliased, '{"name": "bolt", "amount": 40}', 40),
        (Open, WRONG, 1),
    ],
)
async def test_an_answer_that_loses_no_field_is_taken(kind, answer, count):
    assert (await Agent(ScriptedModel([answer]).llm()).ask("Go.", output=kind)).output.count == count


async def test_a_direct_call_raises():
    llm = ScriptedModel(lambda _: WRONG).llm()
    with pytest.raises(OutputValidationError, match="cuont"):
        await llm.generate_structured([Message(role=Role.USER, content="Go.")], schema=Line)


async def test_a_tool_does_not_run():
    class Buy(BaseTool):
        name, input_schema = "buy", Line

        async def invoke(self, args, ctx):
            return args.count

    def order(lines: list[Line]) -> int:
        return lines[0].count

    wrong, right = {"name": "bolt", "cuont": 40}, {"name": "bolt", "count": 40}
    calls = [
        call("buy", **wrong),
        call("order", lines=[wrong]),
        call("buy", **right),
        call("order", lines=[right]),
    ]
    made = (await Agent(ScriptedModel([*calls, "Done."]).llm(), [Buy(), order]).ask("Go.")).tool_calls
    assert [each.outcome for each in made] == ["refused", "refused", "ran", "ran"]
    assert all("cuont" in each.text for each in made[:2]) and {each.text for each in made[2:]} == {"40"}
