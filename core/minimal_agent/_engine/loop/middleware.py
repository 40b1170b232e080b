"""Code that wraps an agent's model calls and tool calls."""

from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from attrs import define

from ..._model.llm import LLM
from ..._values.accumulate import StreamAccumulator
from ..._values.events import Event
from ..._values.messages import Message, Role, ToolCall
from ..._values.provider import ModelRequest
from ..._values.replies import GenerateResponse, StreamChunk
from ..running import running
from ..session.calling import call_with_services
from .relay import Relay

if TYPE_CHECKING:
    from ..session.view import SessionView
    from ..session.wiring import Wiring
    from .run import Run


class ReplyStream:
    """A reply on its way. Iterate over it for its chunks, or await it for the whole reply."""

    def __init__(self, chunks: AsyncIterator[StreamChunk], relay: Relay | None = None) -> None:
        self._chunks, self._relay = chunks, relay

    def __aiter__(self) -> AsyncIterator[StreamChunk]:
        return self._relay.inward(self._chunks) if self._relay else self._chunks

    def __await__(self) -> Generator[Any, None, GenerateResponse]:
        return self._collect().__await__()

    async def _collect(self) -> GenerateResponse:
        reply = StreamAccumulator()
        async for chunk in self._chunks:
            reply.add(chunk)
        return reply.response()


class NextModel:
    """The `call_next` of `wrap_model`."""

    def __init__(
        self,
        enter: Callable[[int, ModelRequest, LLM | str], AsyncIterator[StreamChunk]],
        depth: int,
        model: LLM,
        relay: Relay | None,
    ) -> None:
        self._enter, self._depth, self._relay = enter, depth, relay
        self.model = model
        """Where the request is headed: the session's model, unless middleware further out chose another."""

    def __call__(self, request: ModelRequest, model: LLM | str | None = None) -> ReplyStream:
        """Send the request on. Another `model` is an `LLM`, a class's name or a model's at this endpoint."""
        if self._relay:
            self._relay.finish_reason = None  # that was an earlier reply's
        return ReplyStream(self._enter(self._depth, request, model or self.model), self._relay)

    @property
    def session(self) -> "SessionView":
        """The session, or the sub-agent, that the request is for."""
        return _run().scope.view

    @property
    def output_tool(self) -> str | None:
        """The name of the tool by which the model may give a typed answer."""
        output = _run().inputs.output
        return output.tool_name if output else None

    def new_input(self, middleware: "Middleware") -> list[Message]:
        """The messages that the model has yet to answer, without the loop's own notes and retries.

        A sub-agent's task is no input to the middleware that it has from its parent.
        """
        run = _run()
        scope = run.scope
        if _is_inherited(middleware, scope.first_wiring):
            return []
        unanswered = list(takewhile(lambda each: each.role is Role.USER, reversed(scope.log.live)))[::-1]
        if run.context._awaits_first_reply():
            notes = [item.message for item in scope.inbox.current if item.origin == "system"]
            return [each for each in unanswered if each not in notes]
        posted = [item.message for item in scope.inbox.current if item.origin != "system"]
        return [each for each in unanswered if each in posted]


def _is_inherited(middleware: "Middleware", wiring: "Wiring") -> bool:
    above = wiring.parent
    if above is None:
        return False
    theirs = wiring.middleware if above.runtime is wiring.runtime else above.middleware
    return any(each is middleware for each in theirs)


def _run() -> "Run":
    run = running.get()
    assert run is not None
    return run


NextTool = Callable[[ToolCall], Awaitable[Message]]


class AssembleAgain(Exception):
    """Raise it in `wrap_model`, after changing what a projection shows, to start over with a new request."""


@define
class MadeUp(Event):
    """Middleware gave a reply that no model did, or a result that no tool did."""

    type = "middleware.made_up"
    reply: int | None = None
    """The reply's line in the transcript."""
    tool_call_id: str | None = None


@define
class ToolCallChanged(Event):
    """Middleware sent on another call than the model made. The arguments are redacted by the context."""

    type = "middleware.tool_call_changed"
    tool_call_id: str
    name: str
    arguments: dict[str, Any]


class Middleware:
    """Wraps an agent's calls, outside the gates, the guards and the audit. Override either method."""

    protective: bool = False
    """If true it is kept as a guard is: an untrusted file cannot switch it off."""
    passes_through: bool = False
    """If true, `wrap_model` changes neither the request nor the chunks, and costs less. It may raise."""

    async def wrap_model(self, request: ModelRequest, call_next: NextModel) -> AsyncIterator[StreamChunk]:
        """Yield the reply. The request may be changed, sent to another model, sent again or not sent."""
        async for chunk in call_next(request):
            yield chunk

    async def wrap_tool(self, call: ToolCall, call_next: NextTool) -> Message | str:
        """Return the call's result. The call may be changed, made again or not made."""
        return await call_next(call)

    async def before_finish(self, text: str) -> None:
        """A tool returned `Finish`, and this text is about to be the answer. Raise to withhold it."""

    @staticmethod
    async def with_services(function: Callable[..., Any], *first: object) -> Any:
        """Within a run, call a function with these arguments, and with services for its other parameters."""
        return await call_with_services(function, _run().scope, *first)
