import json

import pytest
from hypothesis import given, strategies as st

from minimal_agent.llm import LLMTool, Message, ModelRequest, Role, StreamChunk, ToolCallDelta
from minimal_agent_plugins.models.chat_completions.api import ChatCompletionsEncoder
from minimal_agent_plugins.models.local.reply_tool import ReplyReader, ReplyToolEncoder

HELLO = Message(role=Role.USER, content="Hello")
RESULT = Message(role=Role.TOOL, tool_call_id="1", content="7")


def sent(names, last=HELLO, **options):
    tools = [LLMTool(name=name, parameters={"type": "object"}) for name in names]
    request = ModelRequest(messages=[last], tools=tools, options=options)
    body = json.loads(b"".join(ReplyToolEncoder(ChatCompletionsEncoder("m", "local")).encode(request)))
    return [tool["function"]["name"] for tool in body.get("tools", ())], body["messages"][-1]["content"]


def test_only_the_answer_to_a_user_must_be_a_call():
    assert sent(["stock", "run_shell"]) == (["reply", "stock", "terminal"], "<tool_call>\n")
    assert sent(["stock"], RESULT) == (["reply", "stock"], "7")
    assert sent(["stock"], tool_choice="none") == (["reply", "stock"], "Hello")


@pytest.mark.parametrize(
    ("names", "options"),
    [([], {}), (["reply"], {}), (["terminal"], {}), (["stock"], {"tool_choice": "required"})],
)
def test_a_request_that_it_would_get_in_the_way_of_is_left_alone(names, options):
    assert sent(names, **options) == (names, "Hello")


@given(st.text(), st.integers(1, 9), st.booleans())
def test_a_reply_streams_as_its_text_however_it_is_cut(text, size, escaped):
    arguments = json.dumps({"text": text}, ensure_ascii=escaped)
    deltas = [ToolCallDelta(index=0, id="1", name="reply")]
    deltas += [
        ToolCallDelta(index=0, arguments=arguments[at : at + size]) for at in range(0, len(arguments), size)
    ]
    reader = ReplyReader()
    chunks = [reader.read(StreamChunk(tool_calls=[delta])) for delta in deltas]
    assert "".join(chunk.text for chunk in chunks) == text
    assert not any(chunk.tool_calls for chunk in chunks)
    assert reader.read(StreamChunk(finish_reason="tool_calls")).finish_reason == "stop"


def test_other_calls_stay_calls_under_their_real_names():
    deltas = [
        ToolCallDelta(index=0, name="reply", arguments='{"text": "Wait."}'),
        ToolCallDelta(index=1, name="terminal", arguments='{"command": "date"}'),
    ]
    chunk = ReplyReader().read(StreamChunk(tool_calls=deltas, finish_reason="tool_calls"))
    assert (chunk.text, chunk.finish_reason) == ("Wait.", "tool_calls")
    assert [call.name for call in chunk.tool_calls] == ["run_shell"]


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ('{"name": "reply", "arguments": {"text": "Hello, Ada!"}}', "Hello, Ada!"),
        ('{"name": "Ada"}', '{"name": "Ada"}'),
        ('{"na', '{"na'),
    ],
)
def test_a_reply_that_was_written_without_its_tags_is_text_too(written, shown, size):
    chunks = [StreamChunk(text=written[at : at + size]) for at in range(0, len(written), size)]
    reader = ReplyReader()
    assert "".join(reader.read(each).text for each in (*chunks, StreamChunk(finish_reason="stop"))) == shown
