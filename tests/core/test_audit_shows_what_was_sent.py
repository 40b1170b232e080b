import json

from minimal_agent import Agent, reconstruct_call, session_runs
from minimal_agent.audit import diff_calls
from minimal_agent.llm import Message
from minimal_agent.testing import Reply
from minimal_agent_plugins._shared.audit.calls import ReconstructedCall
from tests.support import texts


async def calls_of(agent, *prompts):
    session = await agent.create_session()
    for prompt in prompts:
        await agent.ask(prompt, session=session)
    return session, [call for run in session_runs(session) for call in run.calls]


async def test_reasoning_that_was_not_sent_back_is_no_input(model):
    model.add(Reply("One.", reasoning="A private thought."), "Two.")
    session, (first, second) = await calls_of(Agent(model.llm()), "a", "b")
    rebuilt = reconstruct_call(session, second.call_id)
    assert rebuilt.verified and b"private" not in rebuilt.body
    assert first.response.reasoning == "A private thought."
    assert not any(each.reasoning for each in (*rebuilt.messages, *second.input.messages))
    assert texts(rebuilt.messages)[-3:] == ["a", "One.", "b"]
    assert "private" not in "".join(diff_calls(first.input, rebuilt, messages=True))


async def test_of_equal_reasonings_only_those_sent_back_are_shown(model):
    model.add(*[Reply("Same.", reasoning="Same.")] * 6)
    _, calls = await calls_of(Agent(model.llm(settings={"reasoning_continuity": True})), *"abcdef")
    sent = [each.get("reasoning_content") for each in model.requests[-1]["messages"]]
    assert sent.count("Same.") == 3
    assert [each.reasoning for each in calls[-1].input.messages] == sent


def test_blocks_count_as_sent_and_what_the_body_lacks_does_not():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    notes = {"type": "file", "file": {"file_data": "data:text/plain;base64,bXkgbm90ZXM="}}
    assembled = [
        Message(role="system", content="A prompt that was replaced."),
        Message(role="user", content=[{"type": "text", "text": "Look \ud83d"}, image, notes]),
        Message(role="assistant", content="It is so.", reasoning="First.\n\nSecond."),
    ]
    body = ["Another prompt.", "Look \ufffd", "my notes", {"a": "First."}, "It is", {"a": "Second."}, " so."]
    call = ReconstructedCall(
        **dict.fromkeys(("call_id", "run_id", "ts", "model", "backend"), ""),
        assembled=assembled,
        offered=[{"name": "replaced", "description": "Not in the body."}],
        pieces=[json.dumps(body).encode()],
    )
    assert [part.type for part in call.messages[0].content] == ["text", "file"]
    assert call.messages[1:] == assembled[2:] and call.tools is None
