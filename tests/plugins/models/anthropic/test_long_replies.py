"""A reply that may take long is streamed underneath, and nobody above can tell."""

import pytest

from minimal_agent import Agent, Middleware, SessionManager
from tests.plugins.models.anthropic.server import REPLY, events, messages_server
from tests.plugins.models.responses.support import HELLO, TOOLS, stream


@pytest.fixture
def server():
    with messages_server() as started:
        yield started


def connect(server, **options):
    return server.llm("claude-sonnet-4-6", backend="anthropic", api_key="the-key", **options)


async def test_the_reply_is_the_one_that_would_have_come_whole(server):
    long = await connect(server).generate(HELLO, tools=TOOLS, max_tokens=32_000)
    short = await connect(server).generate(HELLO, tools=TOOLS, max_tokens=21_333)
    refused = await connect(server).generate(HELLO, tools=TOOLS, extra={"stream": False})
    assert [each.get("stream") for each in server.requests] == [True, None, False]
    assert long == short == refused and long.raw == REPLY


async def test_ask_streams_and_middleware_gets_one_chunk(server):
    class Watch(Middleware):
        async def wrap_model(self, request, call_next):
            async for chunk in call_next(request):
                seen.append(chunk.text)
                yield chunk

    seen = []
    server.reply = REPLY | {"content": [{"type": "text", "text": "A long story."}], "stop_reason": "end_turn"}
    agent = Agent(connect(server), [], middleware=[Watch()], session_manager=SessionManager.in_memory())
    assert (await agent.ask("Tell one.")).text == "A long story."
    assert (server.requests[0]["max_tokens"], server.requests[0]["stream"]) == (32_000, True)
    assert seen == ["A long story."]


async def test_a_stream_that_breaks_leaves_nothing_in_the_retry(server):
    server.queued = [stream(events(REPLY)[:-3])]
    assert (await connect(server, max_retries=1).generate(HELLO, tools=TOOLS)).raw == REPLY
    assert len(server.requests) == 2
