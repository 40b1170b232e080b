import json

from hypothesis import given, settings, strategies as st

from minimal_agent import Message, Role
from minimal_agent._model.repair import Repairer, repair
from minimal_agent.llm import ImagePart, ImageUrl, TextPart, ToolCall
from minimal_agent.testing.strict import check_request

ids = st.sampled_from(["a", "b", "c", ""])
content = st.sampled_from([None, "", "text"])
calls = st.none() | st.lists(st.builds(ToolCall, id=ids, name=st.just("t")), max_size=3)
messages = st.one_of(
    st.builds(Message, role=st.sampled_from([Role.USER, Role.SYSTEM]), content=content),
    st.builds(Message, role=st.just(Role.ASSISTANT), content=content, tool_calls=calls),
    st.builds(Message, role=st.just(Role.TOOL), content=content, tool_call_id=ids),
)


def on_the_wire(message):
    wire = message.model_dump(mode="json", exclude_none=True)
    for each in wire.get("tool_calls", ()):
        each["function"] = {"arguments": json.dumps(each["arguments"])}
    return wire


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 12), st.lists(messages, max_size=5)), max_size=6))
def test_any_history_is_repaired_alike_from_scratch_and_step_by_step(edits):
    repairer, history = Repairer(), []
    for keep, more in edits:
        history = history[:keep] + more
        repaired = repairer.repair(history)
        assert repaired == repair(history) == repair(repaired)
        check_request({"messages": [on_the_wire(message) for message in repaired]})


def test_a_late_result_moves_up_and_its_image_follows_the_batch():
    image = ImagePart(image_url=ImageUrl(url="data:image/png;base64,AA=="))
    asked = Message(role=Role.ASSISTANT, tool_calls=[ToolCall(id=name, name="t") for name in "ab"])
    first = Message(role=Role.TOOL, tool_call_id="a", content=[TextPart(text="see"), image])
    second = Message(role=Role.TOOL, tool_call_id="b", content="two")
    note = Message(role=Role.SYSTEM, content="note")
    repaired = repair([asked, second, note, first])
    assert [(m.role, m.content) for m in repaired[1:]] == [
        ("tool", "see"),
        ("tool", "two"),
        ("user", [image]),
        ("user", "note"),
    ]
