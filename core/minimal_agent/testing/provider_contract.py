"""The test suite that any provider must pass."""

import asyncio
import json
import socket
from collections.abc import Callable, Iterable
from typing import ClassVar

from attrs import evolve

from .. import LLM, Agent, Message, Role, tool
from ..audit import verify_session
from ..llm import (
    AuthenticationError,
    BadRequestError,
    GenerateResponse,
    IncompleteReplyError,
    ModelRequest,
    Provider,
    RateLimitError,
    ServerError,
    StreamAccumulator,
    UnreachableError,
)
from .script import Raw, Reply, Step, call
from .server import ModelServer, chat_completion

_KEY = "contract-key-0123456789"
_HELLO = [Message(role=Role.USER, content="Hello.")]


class ProviderContract:
    """Set `provider`. For a wire format of its own, also override `response`."""

    provider: ClassVar[Provider]
    model: ClassVar[str] = "contract-model"

    def response(self, reply: Reply, body: bytes) -> Raw:
        """What the vendor's server sends for this reply to this request. By default, chat completions.

        Give the reply's `text`, `calls`, `usage` and `finish`, which is "stop", "tool_calls" or "length".
        """
        return chat_completion(reply, stream=bool(json.loads(body).get("stream")))

    def failure(self, status: int, message: str) -> Raw:
        """What the vendor's server sends for an error."""
        return Raw(json.dumps({"error": {"message": message}}).encode(), status=status)

    def rate_limit(self, seconds: int) -> Raw:
        """What the vendor's server sends to ask for a wait. By default, a 429 with `Retry-After`."""
        refusal = self.failure(429, "Slow down.")
        return evolve(refusal, headers={**refusal.headers, "retry-after": str(seconds)})

    def llm(self, url: str) -> LLM:
        """The model under test, at the suite's server on loopback."""
        backend = self.provider.backends[0]
        return LLM(
            self.model, backend=backend, provider=self.provider, base_url=url, api_key=_KEY, max_retries=0
        )

    def test_a_reply_has_its_text_usage_and_finish_reason(self) -> None:
        text = 'Grüße, "世界"\n\u2028🙂'
        for stream in (False, True):
            steps = [Reply(text, usage=(31, 7)), Reply("Cut", finish_reason="length")]
            with _Vendor(self.response, steps) as server:
                llm = self.llm(server.url)
                whole, cut = _ask(llm, stream), _ask(llm, stream)  # each on an event loop of its own
            assert (whole.text, whole.finish_reason, cut.finish_reason) == (text, "stop", "length")
            usage = whole.usage
            assert usage and not usage.estimated, "yield the usage that the server reports"
            assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (31, 7, 38)

    def test_an_agent_calls_tools_and_its_session_verifies(self) -> None:
        @tool
        def double(number: int) -> str:
            """Doubles a number."""
            return f"twice-is-{number * 2}"

        async def play(llm: LLM) -> None:
            agent = Agent(llm, [double], prompt="Be-brief.")
            result = await agent.ask("Double-both.")
            assert (result.status, result.text) == ("completed", "Done.")
            assert verify_session(await agent.load_session(result.session_id)).problems == []

        calls = [call("double", number=1111), call("double", number=3333)]
        with _Vendor(self.response, [Reply(calls=calls), "Done."]) as server:
            asyncio.run(play(self.llm(server.url)))
        parts = ("Be-brief.", "Double-both.", "Doubles a number.", "3333", "twice-is-2222", "twice-is-6666")
        lost = [part for part in parts if part.encode() not in server.bodies[1]]
        assert not lost, f"the second request lacks {lost}"

    def test_it_sends_the_bytes_that_are_recorded_with_the_output_limit(self) -> None:
        async def send(llm: LLM) -> bytes:
            connection = await llm.prepare()
            request = ModelRequest(messages=_HELLO, options={"max_tokens": 4321})
            body = b"".join(connection.encoder().encode(request))
            shown = [chunk.sending async for chunk in connection.send(body, request) if chunk.sending]
            return b"".join(shown[-1]) if shown else body

        with _Vendor(self.response, ["Hi."]) as server:
            recorded = asyncio.run(send(self.llm(server.url)))
        assert server.bodies == [recorded], "send the body as it is given: that is what the audit keeps"
        assert b"4321" in recorded, "send max_tokens: the budget reserves by it"

    def test_a_message_is_encoded_once_and_a_changed_one_again(self) -> None:
        def talk(first: str) -> list[Message]:
            texts = [first, *(f"Turn {number}." for number in range(8))]
            return [Message(role=(Role.USER, Role.ASSISTANT)[i % 2], content=t) for i, t in enumerate(texts)]

        with _Vendor(self.response, []) as server:
            encoder = asyncio.run(self.llm(server.url).prepare()).encoder()
        messages = talk("First-words.")
        before = list(encoder.encode(ModelRequest(messages=messages[:7])))
        after = list(encoder.encode(ModelRequest(messages=messages)))
        piece = next(each for each in before if b"First-words." in each)
        assert any(each is piece for each in after), "return the same piece for a message. See PieceCache"
        changed = b"".join(encoder.encode(ModelRequest(messages=[talk("Other-words.")[0], *messages[1:]])))
        assert b"Other-words." in changed and b"First-words." not in changed, "it sent a stale message"

    def test_a_refusal_has_its_type_is_tried_once_and_hides_the_key(self) -> None:
        kinds = {400: BadRequestError, 401: AuthenticationError, 429: RateLimitError, 500: ServerError}
        for status, kind in kinds.items():
            with _Vendor(self.response, [self.failure(status, f"No luck with {_KEY}.")]) as server:
                error = _failure(self.llm(server.url))
            assert isinstance(error, kind), f"raise {kind.__name__} for {status}, not {error!r}"
            assert _KEY not in str(error), "the key is in the error, which is recorded"

    def test_a_rate_limit_says_how_long_to_wait(self) -> None:
        with _Vendor(self.response, [self.rate_limit(7)]) as server:
            error = _failure(self.llm(server.url))
        assert isinstance(error, RateLimitError), f"raise RateLimitError, not {error!r}"
        assert error.retry_after == 7, "set retry_after, or the retry comes before the server allows it"

    def test_half_a_reply_is_never_taken_for_a_whole_one(self) -> None:
        for cut in (True, False):

            def half(reply: Reply, body: bytes, cut: bool = cut) -> Raw:
                raw = self.response(reply, body)
                whole = raw.body if isinstance(raw.body, bytes) else b"".join(raw.body)
                middle = len(whole) // 2
                end = whole.rfind(b"\n", 0, middle) + 1 or middle
                return Raw(whole[:end], headers=raw.headers, cut=cut)

            with _Vendor(half, ["word " * 200]) as server:
                error = _failure(self.llm(server.url))
            assert isinstance(error, IncompleteReplyError), f"raise IncompleteReplyError, not {error!r}"

    def test_a_server_that_is_down_is_unreachable(self) -> None:
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            error = _failure(self.llm(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"))
        assert isinstance(error, UnreachableError), f"raise UnreachableError, not {error!r}"


class _Vendor(ModelServer):
    """Plays a script in any wire format."""

    def __init__(self, render: Callable[[Reply, bytes], Raw], steps: Iterable[Step]) -> None:
        super().__init__(steps)
        self._render = render

    def respond(self, body: bytes, headers: dict[str, str]) -> Raw:
        self.bodies.append(body)
        try:
            answer = self.answer(body)
            return answer if isinstance(answer, Raw) else self._render(answer, body)
        except Exception as error:
            self.problems.append(f"request {len(self.bodies)}: {error!r}")
            return Raw(repr(error).encode(), status=400)


def _ask(llm: LLM, stream: bool) -> GenerateResponse:
    async def streamed() -> GenerateResponse:
        reply = StreamAccumulator()
        async for chunk in llm.stream(_HELLO):
            reply.add(chunk)
        return reply.response()

    return asyncio.run(streamed() if stream else llm.generate(_HELLO))


def _failure(llm: LLM) -> Exception | None:
    try:
        _ask(llm, stream=True)
    except Exception as error:
        return error
    return None
