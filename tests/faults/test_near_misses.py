"""What weak models get nearly right."""

import json
from typing import Any

import pytest
from pydantic import BaseModel

from minimal_agent import Agent, Discarded, Message, Role, tool
from minimal_agent.audit import verify_session
from minimal_agent.testing import Call, Raw, Reply, call, sse
from minimal_agent.tools import mend_arguments
from minimal_agent_plugins.replay.api import assert_replays


class Line(BaseModel):
    sizes: list[int] = []
    count: int = 1


@tool
def order(
    lines: list[Line] = [],  # noqa: B006
    stock: dict[str, list[int]] | None = None,
    limit: int = 10,
    page: int | None = 1,
    note: str | list[str] = "",
    anything: Any = 0,
):
    return {"lines": lines, "stock": stock, "limit": limit, "page": page, "note": note, "anything": anything}


USUAL = {"lines": [], "stock": None, "limit": 10, "page": 1, "note": "", "anything": 0}
LINES = {"lines": [{"sizes": [4], "count": 1}]}


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"lines": '[{"sizes": [4]}]'}, LINES),
        ({"lines": ['{"sizes": "[4]", "count": null}']}, LINES),
        ({"stock": '{"M4": "[1]"}'}, {"stock": {"M4": [1]}}),
        ({"limit": None, "page": None}, {"page": None}),
        ({"page": "null"}, {"page": None}),
        ({"limit": None, "note": '["a"]', "anything": "[1]"}, {"note": '["a"]', "anything": "[1]"}),
        (json.dumps('{"limit": 3}'), {"limit": 3}),
    ],
)
async def test_arguments_are_decoded_where_the_schema_leaves_no_doubt(scripted, sent, meant):
    scripted.add(Call("order", sent), "Done.")
    await Agent(scripted.llm(), [order]).ask("Go.")
    *_, reply, result = scripted.requests[1].messages
    assert json.loads(result.text) == USUAL | meant
    assert isinstance(sent, str) or reply.tool_calls[0].arguments == sent


@pytest.mark.parametrize("sent", [{"lines": "[{"}, {"lines": "{}"}, {"limit": "1e999"}, {"other": None}])
async def test_other_arguments_are_still_refused(scripted, sent):
    scripted.add(Call("order", sent), "Done.")
    await Agent(scripted.llm(), [order]).ask("Go.")
    assert scripted.requests[1].messages[-1].text.startswith(f"invalid arguments: {next(iter(sent))}")


@pytest.mark.parametrize("field", [{"$ref": "#/properties/a"}, {"$ref": "#/gone"}, {"type": 7}, True])
def test_a_broken_schema_changes_nothing(field):
    assert mend_arguments({"a": "[1]"}, {"type": "object", "properties": {"a": field}}) == {"a": "[1]"}


BARE = '{"name": "order", "arguments": {"limit": 3}}'
WRITTEN = [
    BARE,
    f"```json\n{BARE}\n```",
    f"I will look.\n{BARE}",
    f"[{BARE}]",
    f"{BARE}\n{BARE}",
    '{"type": "function", "name": "order", "parameters": {}}',
    f'{{"tool_calls": [{{"function": {BARE}}}]}}',
    f"<tool_call>\n{BARE}\n</tool_call>",
    f"I will look. <tool_call>{BARE}</tool_call>",
    f"I will look.\n<tool_call>{BARE}</tool_call>\nThere are three.",
    '<tool_call>{"name": "ordre", "argu',
    "<function=order>\n<parameter=limit>3</parameter>\n</function>",
    "<tool_call>\n<function=order>\n</function>\n</tool_call>",
    '[TOOL_CALLS]order[ARGS]{"limit": 3}',
]
QUOTED = [
    f"Qwen writes <tool_call>{BARE}</tool_call> to call a tool.",
    f"A call looks like this:\n```\n<tool_call>{BARE}</tool_call>\n```",
    f"A call looks like this:\n```json\n{BARE}\n```",
    "Llama writes `<function=order>{}</function>`",
    "<tool_call> is the tag that starts one.",
    f"{BARE} is what I would send.",
    '{"name": "Ada", "arguments": []}',
    '{"name": "order", "price": 3}',
    '{"name": "order", "description": "Mine.", "parameters": {}}',
]


@pytest.mark.parametrize("text", WRITTEN)
async def test_a_call_written_as_text_is_asked_for_again(scripted, text):
    scripted.add(text, call("order"), "Three.")
    result = await Agent(scripted.llm(), [order]).ask("Go.")
    assert (result.status, result.text) == ("completed", "Three.")
    assert "as text, so nothing ran" in scripted.requests[1].messages[-1].text


@pytest.mark.parametrize("text", QUOTED)
async def test_a_quoted_call_is_an_answer(scripted, text):
    scripted.add(text)
    result = await Agent(scripted.llm(), [order]).ask("Go.")
    assert (result.status, result.text) == ("completed", text)


async def test_with_no_tools_nothing_is_a_call(scripted):
    scripted.add(text := f"<tool_call>{BARE}</tool_call>")
    assert (await Agent(scripted.llm()).ask("Go.")).text == text


async def test_a_stream_takes_back_a_written_call(scripted):
    scripted.add(BARE, "Three.")
    events = [event async for event in Agent(scripted.llm(), [order]).stream("Go.")]
    assert isinstance(events[-3], Discarded) and [each.text for each in events[-2:]] == ["Three.", "Three."]


async def test_a_model_that_keeps_writing_its_call_does_not_complete(model):
    model.add(BARE, BARE, BARE)
    agent = Agent(model.llm(), [order])
    session = await agent.create_session()
    result = await agent.ask("Go.", session=session, stream=True)
    assert result.status == "truncated" and "as text" in result.reason
    assert not verify_session(session.session_dir).problems
    assert_replays(agent, session.session_dir)


THOUGHTS = [
    ("<think>\nTwo and two.\n</think>\n\nFour.", "Two and two.", "Four."),
    ("\n<think>Is 2 < 3?</think>Yes: <think>no</think>", "Is 2 < 3?", "Yes: <think>no</think>"),
    ("<think> Hm. </think> Four.", "Hm.", "Four."),
    ("<think>\n\n</think>\n\nFour.", "", "Four."),
    ("Qwen uses <think>this</think>.", "", "Qwen uses <think>this</think>."),
    ("<think> is a tag of Qwen's.", "", "<think> is a tag of Qwen's."),
    ("`<think>\n</think>`", "", "`<think>\n</think>`"),
    ("  <thing>", "", "  <thing>"),
    ("<thi", "", "<thi"),
]


def streamed(text, size, finish):
    deltas = [{"delta": {"content": text[at : at + size]}} for at in range(0, len(text), size)]
    choices = [*deltas, {"delta": {}, "finish_reason": finish}]
    return Raw(sse(*({"choices": [each]} for each in choices), "[DONE]"))


@pytest.mark.parametrize(("sent", "reasoning", "text"), THOUGHTS)
async def test_think_tags_before_the_answer_are_reasoning(model, sent, reasoning, text):
    llm, question = model.llm(), [Message(role=Role.USER, content="Go.")]
    model.add(sent)
    whole = await llm.generate(question)
    assert ((whole.reasoning or "").strip(), whole.text) == (reasoning, text)
    for size, finish in [(1, "stop"), (3, "stop"), (8, None)]:
        model.add(streamed(sent, size, finish))
        chunks = [chunk async for chunk in llm.stream(question)]
        assert "".join(each.reasoning for each in chunks).strip() == reasoning
        assert "".join(each.text for each in chunks) == text


@pytest.mark.parametrize("sent", ["<think>\nTwo and", "<think> Two and"])
async def test_reasoning_that_is_cut_off_is_no_answer(model, sent):
    model.add(Reply(sent, finish_reason="length"))
    result = await Agent(model.llm()).ask("Go.")
    assert result.status == "truncated" and not result.text


async def test_think_tags_before_json(model):
    model.add('<think>\nPerhaps {"count": 9}.\n</think>\n{"count": 2}')
    assert (await Agent(model.llm()).ask("Go.", output=Line)).output == Line(count=2)
