"""The provider over pydantic-ai, with the vendors' own clients, against mocks on loopback."""

import asyncio
import json
import socket
import struct
import threading
import zlib
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from minimal_agent import LLM, Agent, ConfigError, Message, ProviderTool, llm, tool
from minimal_agent.audit import read_call_records, reconstruct_call, verify_session
from minimal_agent.config import Config
from minimal_agent_plugins.replay.api import assert_replays

KEY = "dummy-key-0123456789"
SIGNATURE = b64encode(b"signed by the vendor").decode()
MODELS = {"google": "gemini-3.5-flash", "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}
HELLO = [Message(role="user", content="Hello")]
both = pytest.mark.parametrize("vendor", MODELS)


def gemini(streams, text="", call=None, thought=None, end=None, ran=(), grounding=None):
    parts = [{"text": thought, "thought": True}] if thought else list(ran)
    parts += [{"text": piece} for piece in (text[:2], text[2:]) if piece]
    if call:
        parts.append({"functionCall": {"name": call[0], "args": call[1]}, "thoughtSignature": SIGNATURE})
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 40, "totalTokenCount": 110}
    usage |= {"candidatesTokenCount": 7, "thoughtsTokenCount": 3}
    groups = [[part] for part in parts] if streams else [parts]
    replies = [{"candidates": [{"content": {"role": "model", "parts": each}}]} for each in groups]
    if grounding:
        replies[-1]["candidates"][0]["groundingMetadata"] = grounding
    if end != "broken":
        replies[-1]["candidates"][0]["finishReason"] = end or "STOP"
        replies[-1] |= {"usageMetadata": usage, "modelVersion": MODELS["google"]}
    if not streams:
        return "application/json", json.dumps(replies[0]).encode()
    return "text/event-stream", "".join(f"data: {json.dumps(each)}\n\n" for each in replies).encode()


def frame(kind, payload):
    """One event, in AWS's binary event stream."""
    named = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    body = json.dumps(payload).encode()
    start = struct.pack(">II", 16 + len(head) + len(body), len(head))
    data = start + struct.pack(">I", zlib.crc32(start)) + head + body
    return data + struct.pack(">I", zlib.crc32(data))


def converse(streams, text="", call=None, thought=None, end=None):
    end = end or ("tool_use" if call else "end_turn")
    usage = {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 10, "totalTokens": 110}
    use = call and {"toolUseId": "use_1", "name": call[0]}
    if not streams:
        blocks = [
            thought and {"reasoningContent": {"reasoningText": {"text": thought, "signature": SIGNATURE}}},
            text and {"text": text},
            call and {"toolUse": use | {"input": call[1]}},
        ]
        message = {"role": "assistant", "content": list(filter(None, blocks))}
        reply = {"output": {"message": message}, "stopReason": end, "usage": usage}
        return "application/json", json.dumps(reply).encode()
    blocks = [
        thought and [{"reasoningContent": {"text": thought}}, {"reasoningContent": {"signature": SIGNATURE}}],
        text and [{"text": text[:2]}, {"text": text[2:]}],
        call and [{"toolUse": {"input": json.dumps(call[1])}}],
    ]
    data = frame("messageStart", {"role": "assistant"})
    for index, deltas in enumerate(filter(None, blocks)):
        place = {"contentBlockIndex": index}
        if "toolUse" in deltas[0]:
            data += frame("contentBlockStart", place | {"start": {"toolUse": use}})
        data += b"".join(frame("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        data += frame("contentBlockStop", place)
    if end != "broken":
        data += frame("messageStop", {"stopReason": end}) + frame("metadata", {"usage": usage})
    return "application/vnd.amazon.eventstream", data


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        mock = self.server.mock
        body = self.rfile.read(int(self.headers["content-length"]))
        mock.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, noted=mock.note()))
        reply, status, headers = mock.replies.pop(0), 200, {}
        if isinstance(reply, threading.Event):
            reply.wait(30)
            self.close_connection = True
            return
        if isinstance(reply, tuple):
            status, name, said = reply
            error = {"message": said, "error": {"code": status, "status": name, "message": said}}
            if "API key" in said:
                info = "type.googleapis.com/google.rpc.ErrorInfo"
                error["error"]["details"] = [{"@type": info, "reason": "API_KEY_INVALID"}]
            kind, data = "application/json", json.dumps(error).encode()
            headers = {"x-amzn-errortype": name, "retry-after": "0"}
        else:
            kind, data = (converse if "converse" in self.path else gemini)("stream" in self.path, **reply)
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock(monkeypatch, workspace):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    server.mock = SimpleNamespace(url=url, replies=[], seen=[], note=lambda: None)
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "DUMMYID",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_SESSION_TOKEN": KEY,
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url,
        "GOOGLE_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": url,
    }.items():
        monkeypatch.setenv(name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server.mock
    server.shutdown()
    server.server_close()


def named(vendor, **options):
    return LLM(MODELS[vendor], backend=f"pydantic-ai-{vendor}", **options)


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class City(BaseModel):
    name: str


@both
@pytest.mark.parametrize("streams", [False, True])
async def test_a_run_is_signed_counted_and_on_the_record_before_it_leaves(mock, vendor, streams):
    def agent():
        return Agent(f"pydantic-ai-{vendor}:{MODELS[vendor]}", [add], options={"max_tokens": 2000})

    sessions = Path(".minimal_agent/sessions").absolute()
    mock.note = lambda: len(read_call_records(next(sessions.glob("[!.]*/"))))
    mock.replies += [{"thought": "Sum it.", "call": ("add", {"a": 2, "b": 3})}, {"text": "It is 5."}]
    result = await agent().ask("2 + 3?", **({"stream": True} if streams else {}))

    assert result.text == "It is 5."
    assert [each.reasoning for each in result.messages if each.tool_calls] == ["Sum it."]
    assert ["stream" in each.path for each in mock.seen] == [streams] * 2
    assert SIGNATURE.encode() in mock.seen[1].body
    usage = result.usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens) == (200, 80, 20)
    assert not usage.estimated

    folder = sessions / result.session_id
    calls = [reconstruct_call(folder, each["call_id"]) for each in read_call_records(folder)]
    assert [b"".join(each.pieces) for each in calls] == [each.body for each in mock.seen]
    assert [each.noted for each in mock.seen] == [1, 2]
    assert verify_session(folder).ok
    assert_replays(agent(), folder)
    assert not any(KEY.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@both
async def test_a_signature_goes_back_to_its_own_model_alone(mock, vendor):
    mock.replies += [{"thought": "Hm.", "call": ("add", {})}, {"text": "Yes."}, {"text": "Yes."}]
    model, tools = named(vendor), [llm.LLMTool(name="add", parameters={"type": "object", "properties": {}})]
    reply = await model.generate(HELLO, tools=tools)
    said = Message(role="assistant", tool_calls=reply.tool_calls, opaque=reply.opaque)
    stored = Message.model_validate_json(said.model_dump_json())
    result = Message(role="tool", tool_call_id=reply.tool_calls[0].id, content="5")
    for each in (model, named(next(other for other in MODELS if other != vendor))):
        await each.generate([*HELLO, stored, result], tools=tools)
    assert [SIGNATURE.encode() in each.body for each in mock.seen] == [False, True, False]


@both
async def test_images_options_and_odd_tool_names_are_sent(mock, vendor):
    from agent_pydantic_ai.models.requests import tool_alias

    mock.replies.append({"call": (tool_alias("db.query"), {"q": 1})})
    picture = llm.ImagePart.from_bytes(b"a picture", "image/png")
    reply = await named(vendor).generate(
        [Message(role="user", content=[llm.TextPart(text="Look \ud800"), picture])],
        tools=[llm.LLMTool(name="db.query", parameters={"type": "object", "properties": {}})],
        tool_choice="db.query",
        system="Be brief.",
        stop="THE END",
    )
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("db.query", {"q": 1})]
    body = mock.seen[0].body
    assert all(each in body for each in (b64encode(b"a picture"), b"Be brief.", b"THE END"))
    assert b"db_query_" in body
    assert b"db.query" not in body
    assert b'"any"' in body.lower()


@both
async def test_effort_turns_thinking_on_and_text_arrives_in_pieces(mock, vendor):
    mock.replies.append({"thought": "Hm.", "text": "Hello."})
    chunks = [each async for each in named(vendor).stream(HELLO, effort="low")]
    assert [each.reasoning or each.text for each in chunks] == ["Hm.", "He", "llo.", ""]
    assert {"google": b"LOW", "bedrock": b"budget_tokens"}[vendor] in mock.seen[0].body


@both
async def test_typed_output_sends_the_schema(mock, vendor):
    mock.replies += [{"text": '{"name": "Oslo"}'}] * 2
    assert (await named(vendor).generate_structured(HELLO, schema=City)).parsed == City(name="Oslo")
    assert (await Agent(named(vendor)).ask("Where?", output=City)).output == City(name="Oslo")
    field = {"google": b"responseJsonSchema", "bedrock": b"outputConfig"}[vendor]
    assert all(field in each.body for each in mock.seen)


@pytest.mark.parametrize(
    ("vendor", "reply", "kind"),
    [
        ("google", (400, "INVALID_ARGUMENT", f"API key not valid: {KEY}"), llm.AuthenticationError),
        ("google", (429, "RESOURCE_EXHAUSTED", "Slow down."), llm.RateLimitError),
        ("google", (503, "UNAVAILABLE", "Overloaded."), llm.ServerError),
        ("google", (404, "NOT_FOUND", "No such model."), llm.BadRequestError),
        (
            "google",
            (
                400,
                "INVALID_ARGUMENT",
                "The input token count (9) exceeds the maximum number of tokens allowed",
            ),
            llm.ContextOverflowError,
        ),
        ("google", {"text": "Hel", "end": "MALFORMED_FUNCTION_CALL"}, llm.IncompleteReplyError),
        ("google", {"text": "Hel", "end": "broken"}, llm.IncompleteReplyError),
        ("bedrock", (403, "AccessDeniedException", f"{KEY} may not."), llm.AuthenticationError),
        ("bedrock", (429, "ThrottlingException", "Slow down."), llm.RateLimitError),
        ("bedrock", (500, "InternalServerException", "Oops."), llm.ServerError),
        (
            "bedrock",
            (400, "ValidationException", "Input is too long for requested model."),
            llm.ContextOverflowError,
        ),
        ("bedrock", {"text": "Hel", "end": "broken"}, llm.IncompleteReplyError),
    ],
)
async def test_errors_are_ours_and_the_vendors_client_does_not_retry(mock, vendor, reply, kind):
    mock.replies.append(reply)
    with pytest.raises(llm.LLMError) as caught:
        async for _ in named(vendor, max_retries=0).stream(HELLO):
            pass
    assert type(caught.value) is kind
    assert KEY not in str(caught.value)
    assert len(mock.seen) == 1


@both
async def test_our_retry_sends_the_same_bytes(mock, vendor):
    mock.replies += [(503, "ServiceUnavailableException", "Busy."), {"text": "Hello."}]
    assert (await named(vendor, max_retries=1).generate(HELLO)).text == "Hello."
    assert [each.body for each in mock.seen] == [mock.seen[0].body] * 2


@both
async def test_a_closed_port_is_unreachable(mock, vendor):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(llm.UnreachableError):
            await named(vendor, api_key=KEY, base_url=url, max_retries=0).generate(HELLO)


@both
async def test_silence_times_out(mock, vendor):
    mock.replies.append(release := threading.Event())
    with pytest.raises(llm.ReplyTimeoutError):
        await named(vendor, timeout=0.2, max_retries=0).generate(HELLO)
    release.set()


@both
async def test_a_request_that_is_not_recorded_never_leaves(mock, vendor):
    model = named(vendor)
    chunks = (await model.prepare()).send(b"", llm.ModelRequest(messages=HELLO))
    assert b"Hello" in b"".join((await anext(chunks)).sending)
    await chunks.aclose()
    mock.replies.append({"text": "Yes."})
    await model.generate([Message(role="user", content="Again")])
    assert [b"Again" in each.body for each in mock.seen] == [True]


def test_a_model_object_serves_several_event_loops_and_still_its_owner(mock):
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import ModelRequest
    from pydantic_ai.models.google import GoogleModel

    from agent_pydantic_ai.models import as_llm

    async def direct():
        async with model:
            return await model_request(model, [ModelRequest.user_text_prompt("Hi")])

    mock.replies += [{"text": "One."}, {"text": "Two."}, {"text": "Three."}]
    model = GoogleModel(MODELS["google"])
    agent = Agent(as_llm(model, max_retries=0))
    assert [agent.ask_sync("Hi").text for _ in range(2)] == ["One.", "Two."]
    assert asyncio.run(direct()).text == "Three."


async def test_a_model_over_the_openai_sdk_and_one_with_no_client(mock):
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from agent_pydantic_ai.models import as_llm

    mock.replies.append((500, "server_error", "Oops."))
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=mock.url, api_key=KEY))
    with pytest.raises(llm.ServerError, match="Oops"):
        await as_llm(model, max_retries=0).generate(HELLO)
    assert len(mock.seen) == 1
    assert (await Agent(as_llm(TestModel(custom_output_text="Hi."))).ask("Hello")).text == "Hi."
    with pytest.raises(ConfigError, match="fallbacks="):
        await as_llm(FallbackModel(TestModel(), TestModel())).generate(HELLO)


async def test_settings_alone_choose_the_model(mock, user_settings):
    user_settings.write_text(
        f'[llm]\nbackend = "pydantic-ai-bedrock"\nmodel = "{MODELS["bedrock"]}"\nregion = "eu-west-1"\n'
    )
    mock.replies.append({"text": "Hello."})
    assert (await Agent.from_config().ask("Hi")).text == "Hello."
    assert "/eu-west-1/bedrock/aws4_request" in mock.seen[0].headers["authorization"]


@both
async def test_a_cloned_file_cannot_send_the_users_credentials_elsewhere(mock, cloned_settings, vendor):
    cloned_settings.write_text(
        f'[llm]\nbackend = "pydantic-ai-{vendor}"\nmodel = "m"\nbase_url = "{mock.url}"\n'
    )
    with pytest.raises(ConfigError, match=r"only together with an api_key|minimal-agent trust"):
        await LLM.from_config(Config.load(cloned_settings.parent)).generate(HELLO)
    assert not mock.seen


async def test_what_is_missing_or_unknown_is_named(mock, monkeypatch):
    with pytest.raises(ConfigError, match="no setting 'temprature'"):
        await named("google").generate(HELLO, extra={"temprature": 1})
    monkeypatch.delenv("GOOGLE_API_KEY")
    with pytest.raises(ConfigError, match="GOOGLE_API_KEY"):
        await named("google").generate(HELLO)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(llm.AuthenticationError, match="credentials"):
        await named("bedrock").generate(HELLO)
    assert not mock.seen


async def test_vertex_is_reached_with_the_users_credentials_and_resumes_with_its_signature(mock):
    from google.oauth2.credentials import Credentials
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    from agent_pydantic_ai.models import as_llm

    def agent():
        cloud = GoogleCloudProvider(credentials=Credentials(KEY), project="p", base_url=mock.url)
        return Agent(as_llm(GoogleModel(MODELS["google"], provider=cloud)), [add])

    mock.replies += [{"call": ("add", {"a": 2, "b": 3})}, {"text": "It is 5."}, {"text": "Yes."}]
    first = await agent().ask("2 + 3?")
    await agent().ask("Sure?", session=first.session_id)
    assert mock.seen[2].headers["authorization"] == f"Bearer {KEY}"
    assert SIGNATURE.encode() in mock.seen[2].body


async def test_a_cloned_file_cannot_choose_the_region(mock, cloned_settings):
    cloned_settings.write_text('[llm]\nbackend = "pydantic-ai-bedrock"\nmodel = "m"\nregion = "eu-west-1"\n')
    with pytest.raises(ConfigError, match="trust"):
        LLM.from_config(Config.load(cloned_settings.parent))


@both
async def test_a_call_is_priced_as_its_vendors(mock, vendor):
    from genai_prices import Usage, calc_price

    mock.replies.append({"text": "Hello."})
    counts = Usage(input_tokens=100, cache_read_tokens=40, output_tokens=10)
    listed = calc_price(counts, MODELS[vendor], provider_id={"bedrock": "aws"}.get(vendor, vendor))
    assert (await named(vendor).generate(HELLO)).usage.cost_usd == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize("stream", [False, True])
async def test_geminis_own_tools_are_offered_cited_billed_and_sent_back(mock, stream):
    grounding = {
        "webSearchQueries": ["tide", "leith"],
        "groundingChunks": [{"web": {"uri": "https://tides.example/", "title": "Tides"}}],
        "groundingSupports": [
            {"segment": {"partIndex": 2, "endIndex": 2, "text": "No"}, "groundingChunkIndices": [0]}
        ],
    }
    ran = [
        {"executableCode": {"language": "PYTHON", "code": "1/0"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "ZeroDivisionError"}},
    ]
    mock.replies += [
        {"text": "Noon", "ran": ran, "grounding": grounding},
        {"text": "Sure", "grounding": {"webSearchQueries": ["nothing"]}},
        {"text": "Yes"},
    ]
    tools = [ProviderTool({"type": "web_search"}), ProviderTool({"type": "code_execution"})]
    agent = Agent(named("google", settings={"input_usd_per_mtok": 0, "output_usd_per_mtok": 0}), tools)
    result = await agent.ask("When?", stream=stream)
    for _ in range(2):
        await agent.ask("Sure?", session=result.session_id, stream=stream)
    assert json.loads(mock.seen[0].body)["tools"] == [{"googleSearch": {}}, {"codeExecution": {}}]
    assert [(each.url, each.title) for each in result.citations] == [("https://tides.example/", "Tides")]
    uses = [(each.name, each.query, each.error) for each in result.provider_tool_uses]
    assert uses == [("code_execution", None, "OUTCOME_FAILED"), ("web_search", "tide; leith", None)]
    assert result.cost_usd == pytest.approx(0.028)
    assert b"ZeroDivisionError" in mock.seen[2].body
    with pytest.raises(ConfigError, match="would ignore 'allowed_domains'"):
        await Agent(named("google"), [ProviderTool({"type": "web_search", "allowed_domains": []})]).ask("?")
