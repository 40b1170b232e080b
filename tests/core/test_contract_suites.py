"""Our own parts pass the contract suites, and wrong ones fail them."""

import pytest

from minimal_agent import Middleware, Role, hookimpl
from minimal_agent.llm import LLMError
from minimal_agent.testing.fixtures import MiddlewareContract, ProjectionContract, ProviderContract
from minimal_agent_plugins.models.chat_completions.api import ChatCompletionsConnection
from minimal_agent_plugins.models.chat_completions.connection import ChatCompletionsProvider


class TestChatCompletions(ProviderContract):
    provider = ChatCompletionsProvider()


class TestOurMiddleware(MiddlewareContract):
    plugins = ["compaction", "recovery"]


class TestOurProjections(ProjectionContract):
    plugins = ["compaction", "recovery", "media", "todos"]


class Alters(ChatCompletionsConnection):
    def send(self, body, request):
        return super().send(body + b" ", request)


class Swallows(ChatCompletionsConnection):
    async def send(self, body, request):
        try:
            async for chunk in super().send(body, request):
                yield chunk
        except LLMError:
            return


class Hurries(ChatCompletionsConnection):
    async def send(self, body, request):
        try:
            async for chunk in super().send(body, request):
                yield chunk
        except LLMError as error:
            error.retry_after = None
            raise


class Twice(Middleware):
    async def wrap_tool(self, call, call_next):
        await call_next(call)
        return await call_next(call)


class OneReply(Middleware):
    reply = None

    async def wrap_model(self, request, call_next):
        self.reply = self.reply or await call_next(request)
        yield self.reply.as_chunk()


class Hoards(Middleware):
    async def wrap_model(self, request, call_next):
        for chunk in [each async for each in call_next(request) if not each.void]:
            yield chunk


def connecting(kind):
    provider = type("Wrong", (ChatCompletionsProvider,), {"connect": lambda self, endpoint: kind(endpoint)})
    return ProviderContract, {"provider": provider()}


def projecting(function):
    projection = type("Wrong", (), {"name": "wrong", "project": staticmethod(function)})
    plugin = type("Demo", (), {"register_projections": hookimpl(lambda self: [projection])})
    return ProjectionContract, {"plugins": [plugin()]}


@pytest.mark.parametrize(
    ("wrong", "test", "cause"),
    [
        (connecting(Alters), "it_sends_the_bytes", "send the body as it is"),
        (connecting(Hurries), "a_rate_limit", "set retry_after"),
        (connecting(Swallows), "a_refusal", "raise BadRequestError"),
        (connecting(Swallows), "half_a_reply", "raise IncompleteReplyError"),
        (connecting(Swallows), "a_server_that_is_down", "raise UnreachableError"),
        ((MiddlewareContract, {"middleware": [Twice()]}), "a_tool_runs_once", "must run, once"),
        ((MiddlewareContract, {"middleware": [OneReply()]}), "each_session", "each other's answers"),
        ((MiddlewareContract, {"middleware": [Hoards()]}), "nothing_is_kept", "chunk.void"),
        ((MiddlewareContract, {}), "each_session", "no middleware"),
        (projecting(lambda all: [each.model_copy() for each in all]), "what_is_unchanged", "copied"),
        (projecting(lambda all: [m for m in all if m.role is not Role.TOOL]), "the_model_sees", "dropped"),
        (projecting(lambda all: all[:2]), "the_model_sees", "question is gone"),
        ((ProjectionContract, {}), "the_transcript", "no projection"),
    ],
)
def test_a_wrong_implementation_fails(wrong, test, cause):
    suite, attributes = wrong
    [name] = [each for each in dir(suite) if each.startswith(f"test_{test}")]
    with pytest.raises(AssertionError, match=cause):
        getattr(type("Wrong", (suite,), attributes)(), name)()
