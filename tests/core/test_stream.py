import asyncio
import json
import threading

import pytest
from pydantic import BaseModel

from minimal_agent import (
    Agent,
    AskResult,
    Discarded,
    Finish,
    HandedOff,
    Handoff,
    PartialOutput,
    Question,
    ReasoningDelta,
    TextDelta,
    ToolCalled,
    ToolReturned,
    tool,
)
from minimal_agent.llm import OutputValidationError
from minimal_agent.testing import Call, Raw, Reply, ScriptedModel, call, sse
from tests.support import add, stalled, until, user


class Note(BaseModel):
    title: str
    body: str


async def streamed(agent, **arguments):
    *events, result = [event async for event in agent.stream("Go.", **arguments)]
    assert isinstance(result, AskResult)
    return events, result


async def test_a_run_is_told_in_order_and_ends_with_its_result():
    calls = [Call("add", {"a": 1, "b": 2}, "one"), Call("add", {}, "two")]
    model = ScriptedModel([Reply("Adding.", calls, reasoning="Sum."), "It is 3."])
    events, result = await streamed(Agent(model.llm(), [add]))
    assert events == [
        ReasoningDelta("Sum."),
        TextDelta("Adding."),
        ToolCalled("add", {"a": 1, "b": 2}, "one"),
        ToolCalled("add", {}, "two"),
        ToolReturned("add", "3", "one", ok=True),
        ToolReturned("add", "invalid arguments: a: Field required; b: Field required", "two", ok=False),
        *map(TextDelta, ["It ", "is ", "3."]),
    ]
    assert (result.output, result.usage.total_tokens) == ("It is 3.", 30)


def in_pieces(arguments):
    deltas = [{"id": "c", "function": {"name": "final_result"}}]
    deltas += [{"function": {"arguments": piece}} for piece in arguments]
    chunks = [{"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, **each}]}}]} for each in deltas]
    end = {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}
    return Raw(sse(*chunks, end, "[DONE]"), headers={"content-type": "text/event-stream"})


PIECES = ['{"title": "Low ', 'tide", ', '"body": "At ', 'six"}']


@pytest.mark.parametrize("step", ["".join(PIECES), f"```json\n{''.join(PIECES)}\n```", in_pieces(PIECES)])
async def test_partial_outputs_are_the_same_in_every_mode(model, step):
    model.add(step)
    events, result = await streamed(Agent(model.llm(), [add]), output=Note)
    assert events == [
        PartialOutput({"title": "Low "}, None),
        PartialOutput({"title": "Low tide"}, None),
        PartialOutput({"title": "Low tide", "body": "At "}, Note(title="Low tide", body="At ")),
        PartialOutput({"title": "Low tide", "body": "At six"}, result.output),
    ]


async def test_partial_outputs_of_a_long_answer_add_up_to_a_multiple_of_its_size():
    async def total(count):
        answer = json.dumps({"value": [f"item-{number:025}" for number in range(count)]})
        events, result = await streamed(Agent(ScriptedModel([answer]).llm()), output=list[str])
        assert events[-1].output == result.output
        return sum(len(event.data) for event in events)

    assert await total(4000) < 5 * await total(1000)


async def test_an_answer_that_is_refused_or_breaks_off_is_discarded(model):
    broken = threading.Event()
    broken.set()
    model.add(stalled("[7", broken), "[9]", "[1]")
    events, _ = await streamed(Agent(model.llm()), output=list[int], validate=lambda value: value[0] < 5)
    assert [each.output if isinstance(each, PartialOutput) else type(each) for each in events] == [
        [7],
        Discarded,
        [9],
        Discarded,
        [1],
    ]


async def test_a_failure_is_raised_in_the_loop():
    with pytest.raises(OutputValidationError):
        await streamed(Agent(ScriptedModel(["No."]).llm()), output=Note, output_retries=0)


@pytest.mark.parametrize("by_id", [False, True])
async def test_leaving_the_loop_stops_the_run_before_its_tool(model, by_id):
    ran = []

    @tool
    def send() -> None:
        """Send."""
        ran.append(True)

    model.add(call("send"), "Not sent.")
    agent = Agent(model.llm(), [send])
    session = await agent.create_session()
    given = session.session_id if by_id else session
    async for event in agent.stream("Go.", session=given):
        assert isinstance(event, ToolCalled)
        break
    assert ((await agent.ask("Well?", session=given)).text, ran) == ("Not sent.", [])


@pytest.mark.parametrize("method", ["stream", "run"])
async def test_the_task_that_took_the_latest_event_may_leave_the_run(method):
    @tool
    def send() -> None:
        """Send."""

    agent = Agent(ScriptedModel([Reply("Sending it.", [Call("send", {})]), "Not sent."]).llm(), [send])
    session = await agent.create_session()
    if method == "run":
        session.context.add(user("Go."))
    events = (
        agent.run(session.context, stream=True) if method == "run" else agent.stream("Go.", session=session)
    )
    await asyncio.ensure_future(anext(events))  # as `wait_for` does in Python 3.11
    await until(lambda: session.scope.run.reader_queue.items)
    await anext(events)
    assert (await agent.ask("Well?", session=session)).text == "Not sent."


async def test_leaving_the_loop_stops_a_reply_that_is_still_coming(model):
    release = threading.Event()
    model.add(stalled("Once", release))
    agent = Agent(model.llm())
    session = await agent.create_session()
    async for _ in agent.stream("Go.", session=session):
        break
    await until(lambda: session.scope.run is None)
    release.set()
    assert [each.text for each in session.view.transcript] == ["Go.", "Once"]


async def test_a_tool_that_finishes_gives_the_text():
    @tool
    def stop() -> Finish:
        """Stop."""
        return Finish("Stopped.")

    events, result = await streamed(Agent(ScriptedModel([call("stop")]).llm(), [stop]))
    assert (events[-1], result.output) == (TextDelta("Stopped."), "Stopped.")


async def test_a_handoff_is_told_and_the_type_holds_for_the_next_agent():
    writer = Agent(ScriptedModel(['{"title": "a", "body": "b"}']).llm("other"), name="writer")

    @tool
    def pass_on() -> Handoff:
        """Pass it on."""
        return Handoff(writer)

    events, result = await streamed(Agent(ScriptedModel([call("pass_on")]).llm(), [pass_on]), output=Note)
    assert [each.agent for each in events if isinstance(each, HandedOff)] == ["writer"]
    assert result.output == Note(title="a", body="b")


async def test_a_deferred_question_comes_before_the_result_and_the_type_holds_for_its_answer():
    @tool(needs_permission=True)
    def pay() -> str:
        """Pay."""
        return "paid"

    agent = Agent(ScriptedModel([call("pay"), call("final_result", value=True)]).llm(), [pay])
    (_, question), result = await streamed(agent, output=bool, defer=True)
    assert (type(question), result.status) == (Question, "waiting")
    assert (await agent.answer(result.session_id, question.id, "yes", output=bool)).output is True
