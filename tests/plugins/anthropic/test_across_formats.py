from itertools import permutations

import pytest

from minimal_agent import Agent, tool
from minimal_agent.llm import LLM, Message, ToolCall
from minimal_agent.testing import Call, Reply
from tests.plugins.responses.server import responses_server
from tests.plugins.responses.support import HELLO, TOOLS, continued, streamed

from .server import messages_server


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
    question = [Message(role="user", content="What is the capital of France?")]
    history = [
        *HELLO,
        Message(role="assistant", content="I'll look.", tool_calls=[ToolCall(id="a", name="cal.list")]),
        Message(role="tool", tool_call_id="a", content="Dentist on Monday."),
    ]
    for api in ("responses", "messages"):
        llm = LLM("m", **address, settings={"api": api})
        whole, pieces = (
            await llm.generate(question, max_tokens=20),
            await streamed(llm, question, max_tokens=20),
        )
        assert "Paris" in whole.text and "Paris" in pieces.text
        assert whole.usage.prompt_tokens == pieces.usage.prompt_tokens > 0
        for ask in (llm.generate, lambda *args, llm=llm, **options: streamed(llm, *args, **options)):
            asked = [Message(role="user", content="List my calendar for the day Monday.")]
            calling = await ask(asked, tools=TOOLS, tool_choice="required", max_tokens=60)
            assert calling.tool_calls[0].name == "cal.list"
            assert "day" in calling.tool_calls[0].arguments
        after = await streamed(llm, history, tools=TOOLS, max_tokens=16)
        assert after.text or after.tool_calls
