from itertools import permutations

import pytest

from minimal_agent import Agent, tool
from minimal_agent.llm import LLM, LLMTool, Message
from minimal_agent.testing import Call, Reply
from tests.plugins.models.anthropic.server import messages_server
from tests.plugins.models.responses.server import responses_server
from tests.plugins.models.responses.support import TOOLS, continued, streamed


@pytest.fixture
def servers(model):
    with responses_server() as responses, messages_server() as messages:
        yield {"chat": model, "responses": responses, "messages": messages}


@pytest.mark.parametrize(("first", "then"), list(permutations(["chat", "responses", "messages"], 2)))
async def test_a_history_begun_in_one_format_continues_in_another(servers, first, then):
    call = Call("now", {"day": "mon"}, id="functions.now:0")
    servers["chat"].add(*[Reply("Café", calls=[call], reasoning="Look")] * ("chat" in (first, then)))
    begun, going_on = (servers[api].llm(settings={"api": api}) for api in (first, then))
    history = continued(await streamed(begun, tools=TOOLS))
    assert "Caf" in (await streamed(going_on, history, tools=TOOLS)).text
    [sent] = map(str, servers[then].requests)
    assert all(word in sent for word in ("Café", "mon", "done"))
    assert not any(word in sent for word in ("SEALED", "SIGNED", "HIDDEN", "Look"))


@pytest.mark.parametrize(
    ("api", "key", "sealed"), [("responses", "output", "SEALED"), ("messages", "content", "SIGNED")]
)
async def test_an_agent_runs_tools_and_returns_its_reasoning(servers, api, key, sealed):
    ran = []

    @tool
    def now() -> str:
        """The time."""
        ran.append(True)
        return "noon"

    server, calling = servers[api], servers[api].reply
    said = [each for each in calling[key] if each["type"] in ("message", "text")]
    server.reply = lambda _: {**calling, key: said, "stop_reason": "end_turn"} if ran else calling
    agent = Agent(server.llm(settings={"api": api}), [now])
    answer = await agent.ask("When?", session=await agent.create_session())
    assert (answer.status, len(ran), answer.usage.cached_tokens) == ("completed", 1, 120)
    assert sealed in str(server.requests[1]) and "noon" in str(server.requests[1])


@pytest.mark.real_model
@pytest.mark.timeout(1800)
async def test_llama_cpp_answers_in_both_formats():
    embedded = LLM("HuggingFaceTB/SmolLM2-360M-Instruct", backend="local")
    await embedded.prepare()
    address = {"backend": "llamacpp", "base_url": str(embedded.raw.base_url), "api_key": embedded.raw.api_key}
    schema = {"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]}
    tools = [LLMTool(name="read_file", description="Read a file.", parameters=schema)]
    options = {"tools": tools, "system": embedded.profile.prompt, "max_tokens": 40}
    question = [Message(role="user", content="Who is the owner in crew.yaml?")]
    for api in ("responses", "messages"):
        llm = LLM("m", **address, settings={"api": api})
        pieces, whole = await streamed(llm, question, **options), await llm.generate(question, **options)
        for reply in (pieces, whole):
            assert [(c.name, c.arguments) for c in reply.tool_calls] == [
                ("read_file", {"file_path": "crew.yaml"})
            ]
        assert whole.usage.prompt_tokens == pieces.usage.prompt_tokens > whole.usage.cached_tokens > 0
        history = [
            *question,
            Message(role="assistant", tool_calls=whole.tool_calls),
            Message(role="tool", tool_call_id=whole.tool_calls[0].id, content="size: 9\nowner: marketing"),
        ]
        for reply in (await streamed(llm, history, **options), await llm.generate(history, **options)):
            assert "marketing" in reply.text.lower()
