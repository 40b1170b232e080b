"""Requests that real providers refuse, and refusals that are easy to misread."""

import json
import time
from copy import deepcopy
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field, RootModel

from minimal_agent import Agent, Message, tool
from minimal_agent.llm import (
    BadRequestError,
    ContextOverflowError,
    ImagePart,
    ImageUrl,
    LLMTool,
    QuotaError,
    RateLimitError,
    TextPart,
    ToolCall,
)
from minimal_agent.testing import Call, Raw, Reply, call
from minimal_agent.testing.server import sse
from tests.plugins.models.chat_completions.support import delta, failure, whole

BACKENDS = [
    "openai",
    "openrouter",
    "anthropic",
    "gemini",
    "deepseek",
    "azure",
    "ollama",
    "vllm",
    "llamacpp",
    "localhost",
]
HI = Message(role="user", content="hi")
SIGNED = {"google": {"thought_signature": "secret-signature"}}
ADD = {"id": "c1", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}
TEXT = {"type": "reasoning.text", "index": 0}
SEALED = {"type": "reasoning.encrypted", "index": 0, "data": "secret-data"}
DETAILS = [{**TEXT, "text": "secret plan", "signature": "secret-signature"}, SEALED]
STREAMS = {
    "deepseek": [
        delta(reasoning_content="secret "),
        delta(reasoning_content="plan"),
        delta(tool_calls=[ADD]),
    ],
    "gemini": [delta(tool_calls=[{**ADD, "extra_content": SIGNED}]), delta(tool_calls=[{**ADD, "id": "c2"}])],
    "openrouter": [
        delta(reasoning="secret ", reasoning_details=[{**TEXT, "text": "secret ", "signature": ""}]),
        delta(reasoning="plan", reasoning_details=[{**TEXT, "text": "plan"}, SEALED]),
        delta(reasoning_details=[{**TEXT, "signature": "secret-signature"}], tool_calls=[ADD]),
    ],
}


@tool
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


def llm(model, backend="localhost", name="m", **settings):
    return model.llm(name, backend=backend, api_key="key", settings={"api": "chat", **settings})


async def sent(model, messages, backend="localhost", **options):
    model.add("ok")
    await llm(model, backend).generate(messages, **options)
    return model.requests[-1]


def calling(*ids, name="add"):
    return Message(role="assistant", tool_calls=[ToolCall(id=each, name=name) for each in ids])


def result(call_id, content="3"):
    return Message(role="tool", tool_call_id=call_id, content=content)


def replies(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


@pytest.mark.parametrize("ending", [[delta("tool_calls"), "[DONE]"], [delta("tool_calls")], ["[DONE]"]])
@pytest.mark.parametrize("backend", STREAMS)
async def test_reasoning_goes_back_unchanged_to_its_provider_also_after_a_restart(model, backend, ending):
    model.add(Raw(sse(*STREAMS[backend], *ending)), "3", "again")
    first = await Agent(llm(model, backend), [add]).ask("1 + 2?")
    await Agent(llm(model, backend), [add]).ask("sure?", session=first.session_id)
    reply = replies(model.requests[1])[0]
    assert reply == replies(model.requests[2])[0]
    if backend == "deepseek":
        assert reply["reasoning_content"] == "secret plan"
    elif backend == "gemini":
        assert [each.get("extra_content") for each in reply["tool_calls"]] == [SIGNED, None]
    else:
        assert reply["reasoning_details"] == DETAILS


@pytest.mark.parametrize("origin", STREAMS)
async def test_a_history_continues_on_every_other_provider_without_its_reasoning(model, origin):
    model.add(Raw(sse(*STREAMS[origin], "[DONE]")))
    got = await llm(model, origin).generate([HI])
    reply = Message(role="assistant", reasoning=got.reasoning, tool_calls=got.tool_calls, opaque=got.opaque)
    for backend in BACKENDS:
        model.add("ok")
        await llm(model, backend, reasoning_continuity=True).generate([HI, reply])
        assert (b"secret" in model.bodies[-1]) == (backend == origin)
        [theirs] = replies(model.requests[-1])
        assert ("reasoning_content" in theirs) == (backend == "deepseek")
        assert ("extra_content" in theirs["tool_calls"][0]) == (backend == "gemini")


async def test_a_whole_replys_signature_goes_only_to_the_model_that_made_it(model):
    model.add(whole({"content": "ok", "reasoning_details": DETAILS}), "same", "other")
    got = await llm(model, "openrouter").generate([HI])
    for name in ("m", "another"):
        await llm(model, "openrouter", name).generate(
            [HI, Message(role="assistant", content="ok", opaque=got.opaque), HI]
        )
    assert [replies(each)[0].get("reasoning_details") for each in model.requests[1:]] == [DETAILS, None]


@pytest.mark.parametrize(("on", "kept"), [(True, [None, None, "r2", "r3", "r4"]), (False, [None] * 5)])
async def test_continuity_sends_the_last_three_turns_reasoning(model, on, kept):
    model.add(*(Reply(calls=[Call("add", {"a": n, "b": 1})], reasoning=f"r{n}") for n in range(5)), "done")
    await Agent(llm(model, "vllm", reasoning_continuity=on), [add]).ask("count")
    assert [each.get("reasoning") for each in replies(model.requests[-1])] == kept


@pytest.mark.parametrize("backend", BACKENDS)
async def test_the_output_limit_has_the_backends_name_and_no_sampling_parameter_is_added(model, backend):
    name = "max_completion_tokens" if backend in ("openai", "azure") else "max_tokens"
    request = await sent(model, [HI], backend, max_tokens=7)
    assert request == {"model": "m", "messages": [{"role": "user", "content": "hi"}], name: 7}


class Node(BaseModel):
    children: list["Node"] = []


class Plant(BaseModel):
    kind: Literal["plant"]
    tree: Node = Field(description="What to plant.")


class Fell(BaseModel):
    kind: Literal["fell"]
    marks: list[Any]


@pytest.mark.parametrize("backend", ["openai", "anthropic", "gemini"])
async def test_a_schema_is_sent_as_a_rewritten_copy(model, backend):
    schema = RootModel[Plant | Fell].model_json_schema()
    del schema["$defs"]["Fell"]["properties"]["marks"]["items"]
    offered = LLMTool(name="garden", parameters=deepcopy(schema))
    got = (await sent(model, [HI], backend, tools=[offered]))["tools"][0]["function"]["parameters"]
    assert offered.parameters == schema
    assert (got["type"], got["required"], "anyOf" in got) == ("object", ["kind"], False)
    kind, tree, marks = got["properties"].values()
    assert [each["const"] for each in kind["anyOf"]] == ["plant", "fell"]
    assert "items" in marks
    assert tree["description"] == "What to plant."
    assert ("$ref" in tree) == (backend == "anthropic")
    assert ("$ref" in json.dumps(got)) == (backend != "gemini")


async def test_arguments_are_validated_against_the_original_schema(model):
    @tool
    def move(to: tuple[int, str]) -> str:
        """Move."""
        return "moved"

    model.add(call("move", to=["x", 1]), call("move", to=[1, "x"]), "done")
    await Agent(llm(model, "gemini"), [move]).ask("go")
    to = model.requests[0]["tools"][0]["function"]["parameters"]["properties"]["to"]
    assert to["items"] == {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    results = [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]
    assert ["moved" in each for each in results] == [False, True]


@pytest.mark.parametrize("name", ["cal.list", "x" * 65])
async def test_illegal_names_and_long_ids_get_stable_aliases_that_map_back(model, name):
    history = [HI, calling("i" * 200, name=name), result("i" * 200)]
    for _ in range(2):
        model.add(lambda request: call(request["tools"][0]["function"]["name"]))
        got = await llm(model).generate(history, tools=[LLMTool(name=name, parameters={})])
        assert got.tool_calls[0].name == name
    assert model.bodies[0] == model.bodies[1]
    assert len(model.requests[0]["messages"][2]["tool_call_id"]) <= 40


async def test_a_second_or_late_system_message_goes_as_user_content(model):
    second, late = (Message(role="system", content=text) for text in ("second", "late"))
    request = await sent(model, [second, HI, late], system="first")
    assert [tuple(each.values()) for each in request["messages"]] == [
        ("system", "first"),
        ("user", "second"),
        ("user", "hi"),
        ("user", "late"),
    ]


async def test_images_in_results_follow_the_whole_batch_in_one_user_message(model):
    seen = [TextPart(text="seen"), ImagePart(image_url=ImageUrl(url="data:image/png;base64,AA=="))]
    messages = (await sent(model, [HI, calling("a", "b"), result("a", seen), result("b", seen)]))["messages"]
    assert [each["role"] for each in messages] == ["user", "assistant", "tool", "tool", "user"]
    assert [part["type"] for part in messages[-1]["content"]] == ["image_url"] * 2


@pytest.mark.parametrize(
    ("broken", "roles"),
    [
        (Message(role="assistant", content=""), []),
        (Message(role="assistant", content="said", tool_calls=[]), ["assistant"]),
        (calling("unanswered"), ["assistant", "tool"]),
        (result("unasked"), []),
    ],
)
async def test_a_broken_history_is_repaired(model, broken, roles):
    request = await sent(model, [HI, broken, HI])
    assert [each["role"] for each in request["messages"]] == ["user", *roles, "user"]


async def test_retry_after_is_waited_for(model):
    model.add(failure(429, {"error": {"message": "slow down"}}, retry_after="0.7"), "ok")
    await llm(model).prepare()
    started = time.monotonic()
    assert (await llm(model).generate([HI])).text == "ok"
    assert time.monotonic() - started >= 0.7


async def test_an_empty_account_is_not_retried(model):
    model.add(failure(429, {"error": {"code": "insufficient_quota"}}))
    with pytest.raises(QuotaError):
        await llm(model).generate([HI])
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"code": "context_length_exceeded"}, ContextOverflowError),
        (400, {"message": "prompt is too long: 9 tokens > 8"}, ContextOverflowError),
        (400, {"message": "This model's maximum context length is 8 tokens"}, ContextOverflowError),
        (400, {"type": "exceed_context_size_error"}, ContextOverflowError),
        (400, {"message": "The input token count (9) exceeds the maximum"}, ContextOverflowError),
        (429, {"message": "Your input token count exceeds 8 tokens per minute"}, RateLimitError),
        (400, {"message": "max_tokens is too large for the maximum context length"}, BadRequestError),
    ],
)
async def test_overflow_is_told_from_what_resembles_it(model, status, error, kind):
    model.add(failure(status, {"error": error}))
    with pytest.raises(kind) as caught:
        await model.llm(max_retries=0).generate([HI])
    assert caught.type is kind
