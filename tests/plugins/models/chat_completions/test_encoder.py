import json
import weakref

import pytest
from hypothesis import given, settings, strategies as st

from minimal_agent.llm import (
    AudioPart,
    BadRequestError,
    FileData,
    FilePart,
    ImagePart,
    ImageUrl,
    InputAudio,
    LLMTool,
    Message,
    ModelRequest,
    TextPart,
    ToolCall,
)
from minimal_agent.testing import call
from minimal_agent_plugins.models.chat_completions.api import ChatCompletionsEncoder
from minimal_agent_plugins.models.chat_completions.pieces import PieceCache
from tests.plugins.models.chat_completions.support import ask, connect


def user(content):
    return Message(role="user", content=content)


def tool(name):
    return LLMTool(name=name, description="Does it.", parameters={"type": "object", "properties": {}})


def exchange(call_id="c", name="add", arguments=None):
    return [
        Message(role="assistant", tool_calls=[ToolCall(id=call_id, name=name, arguments=arguments or {})]),
        Message(role="tool", tool_call_id=call_id, content="3"),
    ]


def encoded(messages=None, backend="localhost", **fields):
    request = ModelRequest(messages=messages or [user("hi")], **fields)
    pieces = ChatCompletionsEncoder("m", backend).encode(request)
    return json.loads(b"".join(pieces).decode(), parse_constant=pytest.fail)


def test_nothing_is_sent_that_was_not_set():
    assert encoded(options={"seed": None}) == {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def test_a_tool_exchange_has_the_wire_shape():
    body = encoded(exchange(arguments={"a": 1}), tools=[tool("add")])
    function = {"name": "add", "arguments": '{"a":1}'}
    assert body["messages"] == [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c", "type": "function", "function": function}],
        },
        {"role": "tool", "content": "3", "tool_call_id": "c"},
    ]
    function = {"name": "add", "description": "Does it.", "parameters": {"type": "object", "properties": {}}}
    assert body["tools"] == [{"type": "function", "function": function}]


@pytest.mark.parametrize("backend", ["openai", "openrouter", "anthropic", "localhost", "another"])
def test_the_output_limit_has_the_name_that_the_backend_reads(backend):
    name = "max_completion_tokens" if backend == "openai" else "max_tokens"
    assert encoded(backend=backend, options={"max_tokens": 7}) == {**encoded(), name: 7}


def test_options_are_sent_even_when_they_are_zero_or_false():
    options = {
        "temperature": 0,
        "top_p": 0.5,
        "frequency_penalty": 0,
        "presence_penalty": -1,
        "stop": ["\n"],
        "n": 2,
        "seed": 0,
        "logprobs": False,
        "top_logprobs": 0,
        "user": "u",
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "response_format": {"type": "json_object"},
    }
    assert encoded(tools=[tool("add")], options=options) == {**encoded(tools=[tool("add")]), **options}


def test_tool_options_that_change_nothing_are_left_out_without_tools():
    assert encoded(options={"tool_choice": "none", "parallel_tool_calls": False}) == encoded()


def test_a_stream_asks_for_usage_unless_told_not_to():
    assert encoded(stream=True) == {**encoded(), "stream": True, "stream_options": {"include_usage": True}}
    assert encoded(stream=True, include_usage=False) == {**encoded(), "stream": True}


@pytest.mark.parametrize("name", ["model", "tools", "messages", "temperature", "stream_options", "top_k"])
def test_extra_replaces_a_field_for_that_request_only(name):
    encoder = ChatCompletionsEncoder("m", "openai")
    fields = {"messages": [user("hi")], "tools": [tool("add")], "options": {"temperature": 1}, "stream": True}
    plain = b"".join(encoder.encode(ModelRequest(**fields)))
    body = b"".join(encoder.encode(ModelRequest(**fields, extra={name: "mine"})))
    assert json.loads(body) == {**json.loads(plain), name: "mine"}
    assert body.count(f'"{name}"'.encode()) == 1
    assert b"".join(encoder.encode(ModelRequest(**fields))) == plain


def test_an_option_that_is_not_json_is_a_clear_error():
    with pytest.raises(BadRequestError, match="cannot be written as JSON"):
        encoded(extra={"x": object()})


def test_media_parts_are_sent_without_their_unset_fields():
    parts = [
        TextPart(text="see"),
        ImagePart(image_url=ImageUrl(url="data:image/png;base64,AA==")),
        AudioPart(input_audio=InputAudio(data="AA==", format="wav")),
        FilePart(file=FileData(file_id="f1")),
    ]
    assert encoded([user(parts)])["messages"][0]["content"] == [
        {"type": "text", "text": "see"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}},
        {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}},
        {"type": "file", "file": {"file_id": "f1"}},
    ]


def test_text_parts_of_other_roles_become_one_string():
    message = Message(role="system", content=[TextPart(text="a"), TextPart(text="b")])
    assert encoded([message])["messages"][0]["content"] == "a\nb"


def test_only_lone_surrogates_are_replaced_wherever_they_are():
    odd, sent = "\u2028\0é\ud83d\ude00\ud800", "\u2028\0é😀\ufffd"
    messages = [user(odd), user([TextPart(text=odd)]), *exchange(arguments={odd: [odd]})]
    body = encoded(messages, tools=[LLMTool(name="t", description=odd, parameters={})], options={"stop": odd})
    plain, parts, calls, _ = body["messages"]
    assert plain["content"] == parts["content"][0]["text"] == body["stop"] == sent
    assert body["tools"][0]["function"]["description"] == sent
    assert json.loads(calls["tool_calls"][0]["function"]["arguments"]) == {sent: [sent]}


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [({"__raw__": '{"a": "cut'}, {"__raw__": '{"a": "cut'}), ({"a": float("nan")}, {"a": None})],
)
def test_arguments_always_go_out_as_a_json_object(arguments, sent):
    function = encoded(exchange(arguments=arguments))["messages"][0]["tool_calls"][0]["function"]
    assert json.loads(function["arguments"]) == sent


async def test_illegal_tool_names_get_distinct_aliases_that_map_back(model):
    names = ["cal.list", "cal_list", "cal/list", "x" * 70, "x" * 71, "日付"]
    tools = [tool(name) for name in names]
    for i, name in enumerate(names):
        model.add(lambda request, i=i: call(request["tools"][i]["function"]["name"]))
        reply = await ask(connect(model.url), tools=tools, stream=i % 2 == 0)
        assert [each.name for each in reply.tool_calls] == [name]


def test_one_alias_is_used_in_tools_history_and_tool_choice():
    choice = {"type": "function", "function": {"name": "cal.list"}}
    body = encoded(exchange(name="cal.list"), tools=[tool("cal.list")], options={"tool_choice": choice})
    places = [body["tools"][0], body["messages"][0]["tool_calls"][0], body["tool_choice"]]
    assert len({place["function"]["name"] for place in places} - {"cal.list"}) == 1
    assert places[0]["function"]["name"] == places[1]["function"]["name"] == places[2]["function"]["name"]


def test_long_call_ids_are_shortened_and_still_pair_up():
    sent = encoded([*exchange("x" * 200), *exchange("x" * 199 + "y")])["messages"]
    ids = [message["tool_calls"][0]["id"] for message in sent[::2]]
    assert ids == [message["tool_call_id"] for message in sent[1::2]]
    assert ids[0] != ids[1]
    assert max(map(len, ids)) <= 40


def test_punctuation_in_a_call_id_is_changed_only_where_it_is_refused():
    history = exchange("functions.add:0")
    assert encoded(history)["messages"][1]["tool_call_id"] == "functions.add:0"
    assert encoded(history, "anthropic")["messages"][1]["tool_call_id"].startswith("functions_add_0_")


def test_a_request_repeats_the_very_pieces_of_the_one_before():
    encoder, tools, messages = ChatCompletionsEncoder("m", "openai"), [tool("add")], [user("hi")]
    first = encoder.encode(ModelRequest(messages=messages, tools=tools))
    messages += exchange()
    second = encoder.encode(ModelRequest(messages=messages, tools=tools))
    assert list(map(id, second)) == list(map(id, [*first[:2], *second[2:4], first[2]]))


def test_a_new_system_prompt_or_a_sliding_window_encodes_only_what_is_new():
    seen = []
    cache = PieceCache(lambda message: seen.append(message.content) or b"0")
    a, b, c, d, old, new = map(user, ["a", "b", "c", "d", "old", "new"])
    for messages in ([old, a, b], [new, a, b, c], [new, c, d], [c, d]):
        cache.pieces(messages)
    assert seen == ["old", "a", "b", "new", "c", "d"]


def test_a_message_that_left_the_conversation_is_forgotten():
    encoder, message = ChatCompletionsEncoder("m", "openai"), user("old")
    encoder.encode(ModelRequest(messages=[message]))
    held = weakref.ref(message)
    del message
    encoder.encode(ModelRequest(messages=[user("new")]))
    assert held() is None


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(0, 5), max_size=6), max_size=6))
def test_earlier_requests_never_change_what_a_request_says(requests):
    known, encoder = [user(str(i % 4)) for i in range(6)], ChatCompletionsEncoder("m", "openai")
    for picks in requests:
        body = b"".join(encoder.encode(ModelRequest(messages=[known[i] for i in picks])))
        assert [message["content"] for message in json.loads(body)["messages"]] == [str(i % 4) for i in picks]
