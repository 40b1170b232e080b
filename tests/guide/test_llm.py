import json

import pytest
from openai import AsyncOpenAI
from pydantic import BaseModel

from minimal_agent import (
    LLM,
    Agent,
    Backend,
    Message,
    Role,
    Settings,
    reconstruct_call,
    session_runs,
    settings,
)
from minimal_agent.llm import (
    AudioPart,
    FileData,
    FilePart,
    ImagePart,
    ImageUrl,
    InputAudio,
    LLMTool,
    OutputValidationError,
    ReasoningConfig,
    StreamAccumulator,
    StreamChunk,
    TextPart,
    accumulate_tool_calls,
)
from minimal_agent.testing import Call, Raw, Reply, call
from minimal_agent_plugins.models.api import DEFAULT_MODEL
from tests.guide.support import Weigh, WeighInput, converse, sent
from tests.support import drain, user

HELLO = [user("hello")]


class Tide(BaseModel):
    metres: float


def completion(**message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    return Raw(json.dumps({"choices": [choice]}).encode())


async def test_generate_sends_each_option_and_returns_the_reply(model):
    options = {
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "response_format": {"type": "json_object"},
        "max_tokens": 9,
        "temperature": 0,
        "top_p": 0.5,
        "frequency_penalty": 0.1,
        "presence_penalty": 0.2,
        "stop": ["END"],
        "n": 1,
        "seed": 0,
        "logprobs": True,
        "top_logprobs": 2,
        "user": "u7",
    }
    model.add(Reply("on it", [call("weigh", parcel="box")], usage=(7, 2)))
    tools = [LLMTool.from_model(WeighInput, name="weigh")]
    reply = await model.llm().generate(HELLO, system="Be terse.", tools=tools, extra={"top_k": 4}, **options)
    assert model.requests[0].items() >= (options | {"top_k": 4}).items()
    assert sent(model) == ["Be terse.", "hello"]
    assert (reply.text, reply.finish_reason, reply.usage.total_tokens) == ("on it", "tool_calls", 9)
    assert [(each.name, each.arguments) for each in reply.tool_calls] == [("weigh", {"parcel": "box"})]
    assert "on it" in str(reply.raw)


async def test_arguments_that_are_not_json_are_kept_as_text(model):
    model.add(Call("weigh", '{"parcel'))
    assert (await model.llm().generate(HELLO)).tool_calls[0].arguments == {"__raw__": '{"parcel'}


async def test_a_stream_adds_up_to_the_reply(model):
    model.add(Reply("one two", [call("weigh", parcel="a")], reasoning="hm"))
    chunks = [each async for each in model.llm(reasoning_config=ReasoningConfig()).stream(HELLO)]
    whole = StreamAccumulator()
    for chunk in chunks:
        whole.add(chunk)
    assert [chunk.text for chunk in chunks if chunk.text] == ["one ", "two"]
    assert (chunks[0].reasoning, chunks[-1].usage.total_tokens) == ("hm", 15)
    assert (whole.text, whole.reasoning, whole.tool_calls()[0].arguments) == (
        "one two",
        "hm",
        {"parcel": "a"},
    )
    assert model.requests[0]["stream_options"] == {"include_usage": True}


async def test_accumulate_tool_calls_reads_a_stream_to_its_end(model):
    model.add(Reply("so then", [call("weigh", parcel="a"), call("weigh", parcel="b")]))
    text, calls = await accumulate_tool_calls(model.llm().stream(HELLO, include_usage=False))
    assert (text, [each.arguments["parcel"] for each in calls]) == ("so then", ["a", "b"])
    assert "stream_options" not in model.requests[0]


async def test_a_structured_reply_is_parsed_refused_or_an_error(model):
    model.add('{"metres": 2.5}', completion(content=None, refusal="I won't"), '{"metres": "high"}')
    llm = model.llm()
    good = await llm.generate_structured(HELLO, schema=Tide)
    assert (good.parsed, good.refusal, good.usage.total_tokens) == (Tide(metres=2.5), None, 15)
    assert "metres" in model.requests[0]["response_format"]["json_schema"]["schema"]["properties"]
    refused = await llm.generate_structured(HELLO, schema=Tide)
    assert (refused.parsed, refused.refusal) == (None, "I won't")
    with pytest.raises(OutputValidationError, match="metres"):
        await llm.generate_structured(HELLO, schema=Tide)


async def test_ask_tells_the_model_what_did_not_fit_and_asks_again(model):
    model.add(call("weigh", parcel="a"), '{"metres": "high"}', '{"metres": 3}')
    result = await Agent(model.llm(), [Weigh()]).ask("How high?", output=Tide)
    assert (result.output, result.status, result.usage.total_tokens) == (Tide(metres=3), "completed", 45)
    assert "metres: Input should be a valid number" in sent(model)[-1]


async def test_ask_gives_up_on_an_answer_that_never_fits(model):
    model.add("no", "no", "no")
    with pytest.raises(OutputValidationError, match="Tide"):
        await Agent(model.llm(), []).ask("How high?", output=Tide)


async def test_media_is_sent_stored_and_rebuilt(model):
    parts = [
        TextPart(text="three things"),
        ImagePart(image_url=ImageUrl(url="data:image/png;base64,AAAA", detail="low")),
        AudioPart(input_audio=InputAudio(data="BBBB", format="wav")),
        FilePart(file=FileData(file_data="data:application/pdf;base64,CCCC", filename="a.pdf")),
    ]
    model.add("seen")
    agent = Agent(model.llm(), [], context_sources=[])
    session = await agent.create_session()
    session.context.add(Message(role=Role.USER, content=parts))
    await drain(agent, session.context)
    assert sent(model)[-1] == [
        {"type": "text", "text": "three things"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}},
        {"type": "input_audio", "input_audio": {"data": "BBBB", "format": "wav"}},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,CCCC", "filename": "a.pdf"}},
    ]
    assert (await agent.load_session(session.session_id)).context.store.messages[0].content == parts
    rebuilt = reconstruct_call(session.session_dir, session_runs(session)[0].calls[0].call_id)
    assert rebuilt.body == model.bodies[0]


@pytest.mark.parametrize("keyword", ["reasoning", "reasoning_config"])
async def test_an_agent_turns_reasoning_on_and_reads_the_named_field(model, keyword):
    config = ReasoningConfig(request_params={"enable_thinking": True}, response_field="musing")
    session = await converse(model, completion(content="4", musing="two and two"), **{keyword: config})
    assert model.requests[0]["enable_thinking"] is True
    assert session.context.store.messages[-1].reasoning == "two and two"


async def test_a_run_sets_the_effort_or_turns_reasoning_off(model):
    config = ReasoningConfig(request_params={"depth": "high"}, effort_param="depth")
    for run in ({}, {"effort": "low"}, {"reasoning": False, "effort": "low"}):
        await converse(model, "ok", reasoning=config, run=run)
    assert [request.get("depth") for request in model.requests] == ["high", "low", None]


@pytest.mark.parametrize("stream", [False, True])
async def test_chunks_come_before_their_message_and_usage_is_the_same(model, stream):
    model.add(call("weigh", parcel="box"), Reply("three kilos", reasoning="count"))
    agent, usages = Agent(model.llm(), [Weigh()], reasoning=ReasoningConfig()), []
    session = await agent.create_session()
    items = await drain(agent, session.context, "go", stream=stream, on_usage=usages.append)
    messages = [item for item in items if isinstance(item, Message)]
    assert [(m.role, m.content) for m in messages] == [
        ("assistant", ""),
        ("tool", "3 kg"),
        ("assistant", "three kilos"),
    ]
    assert [each.total_tokens for each in usages] == [15, 15]
    live = [each.reasoning or each.text for each in items if isinstance(each, StreamChunk)]
    assert list(filter(None, live)) == (["count", "three ", "kilos"] if stream else [])
    assert items[-1] is messages[-1]
    assert not stream or items[-2].usage.total_tokens == 15


def test_settings_read_the_process_before_the_env_file(workspace, monkeypatch):
    defaults = Settings()
    assert (defaults.LLM_BACKEND, defaults.LLM_MODEL) == (Backend.OPENAI, DEFAULT_MODEL)
    (workspace / ".env").write_text("LLM_BACKEND=openrouter\nLLM_MODEL=from-file\n")
    monkeypatch.setenv("LLM_MODEL", "from-process")
    assert (Settings().LLM_BACKEND, settings.LLM_MODEL) == (Backend.OPENROUTER, "from-process")


async def test_the_key_is_the_argument_then_the_general_one_then_the_backends(model, monkeypatch):
    model.add("a", "b", "c")
    monkeypatch.setenv("LLM_BACKEND_BASE_URL", model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "own")
    await LLM("m", backend="anthropic", settings={"api": "chat"}).generate(HELLO)
    monkeypatch.setenv("LLM_BACKEND_API_KEY", "general")
    await LLM("m").generate(HELLO)
    await LLM("m", api_key="given", default_headers={"X-Team": "blue"}).generate(HELLO)
    assert [each["authorization"].split()[1] for each in model.headers] == [
        "own",
        "general",
        "given",
    ]
    assert model.headers[-1]["x-team"] == "blue"


async def test_the_raw_client_is_the_sdks_own(model):
    model.add("direct")
    llm = model.llm()
    assert isinstance(llm.raw, AsyncOpenAI)
    reply = await llm.raw.chat.completions.create(
        model=llm.model, messages=[{"role": "user", "content": "x"}]
    )
    assert (reply.choices[0].message.content, llm.backend) == ("direct", "localhost")
