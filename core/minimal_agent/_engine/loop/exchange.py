"""A request's way through the middleware to the model, and the reply's way back."""

from collections.abc import AsyncGenerator, AsyncIterator, Container, Sequence
from contextlib import aclosing
from functools import cached_property
from types import AsyncGeneratorType, CoroutineType
from typing import TYPE_CHECKING

from ..._model.gateway import ModelCall
from ..._model.llm import LLM
from ..._model.models import Models
from ..._values.accumulate import StreamAccumulator
from ..._values.messages import Message
from ..._values.provider import ModelRequest
from ..._values.replies import GenerateResponse, StreamChunk, Usage
from .middleware import Middleware, NextModel
from .relay import Relay

if TYPE_CHECKING:
    from .run import Run


class Exchange:
    """Middleware may make any number of calls for it. The reply is what the outermost one yields."""

    def __init__(
        self, run: "Run", request: ModelRequest, layers: Sequence[Middleware], models: Models
    ) -> None:
        self._run, self._assembled, self._layers, self._models = run, request, layers, models
        self._unchanged = request
        if run.assembler.unprotected != request.messages:
            self._unchanged = request.replace(messages=run.assembler.unprotected)
        self._opened: list[AsyncIterator[StreamChunk]] = []
        self._calls: list[ModelCall] = []
        self._changed: tuple[ModelCall, ...] = ()
        """Those with another request, or to another model."""
        self._closed: tuple[ModelCall, ...] = ()
        self._source: ModelCall | None = None
        self.is_made_up = False
        """Whether no call gave the reply as it is."""

    @property
    def usage(self) -> Usage | None:
        """Of a call that sent the request as it was assembled, to the agent's model."""
        for call in reversed(self._calls):
            if call.is_answered and call not in self._changed:
                return call.reply.usage
        return None

    @cached_property
    def reply(self) -> StreamAccumulator:
        """What middleware has let through so far."""
        return StreamAccumulator()

    @property
    def usages(self) -> list[Usage]:
        """Of each call that was answered."""
        return [call.reply.usage for call in self._calls if call.is_answered and call.reply.usage]

    async def response(self, used_ids: Container[str]) -> GenerateResponse:
        """Get the reply, and show it as it comes. Its tool calls get none of the `used_ids`."""
        run, request, streams = self._run, self._unchanged, self._run.options.stream
        if not all(map(_passes_through, self._layers)):
            # Copies, so that a change made in place is noticed and does not last.
            request = request.replace(
                messages=request.messages.copy(), options=dict(request.options), extra=dict(request.extra)
            )
        try:
            async for chunk in self._enter(0, request, run.llm):
                self.reply.add(chunk)
                if streams:
                    run.show(chunk)
        finally:
            # A stream that middleware left half read still holds a connection and a reservation.
            for stream in self._opened:
                if isinstance(stream, AsyncGeneratorType) and stream.ag_frame and not stream.ag_running:
                    await stream.aclose()
        for call in reversed(self._calls):
            if call.is_answered and call.reply.has_same_pieces(self.reply):
                self._source = call
                return call.reply.response(used_ids)
        reply = self.reply
        for call in self._calls:
            if call.is_answered and _content(call.reply) == _content(reply):
                self._source = call
        self.is_made_up = self._source is None
        return reply.response(used_ids)

    def close_records(self, stored: Message | None = None) -> None:
        """Record the calls' replies: the `stored` one by its line, and withheld ones in the audit alone."""
        for call in self._calls:
            if not call.is_answered or call in self._closed:
                continue
            self._closed += (call,)
            if call is self._source:
                self._run.answered_by = call.llm
                call.answered(stored)
            else:
                call.set_aside()

    def _enter(self, depth: int, request: ModelRequest, model: LLM | str) -> AsyncIterator[StreamChunk]:
        llm = self._models.named(model) if isinstance(model, str) else model
        if depth == len(self._layers):
            if request is self._unchanged:
                self._opened.append(self._new_call(self._assembled, llm).chunks())
            else:
                self._opened.append(self._send_copy(request, llm))
            return self._opened[-1]
        layer = self._layers[depth]
        relay = None if _passes_through(layer) else Relay()
        stream = layer.wrap_model(request, NextModel(self._enter, depth + 1, llm, relay))
        if isinstance(stream, CoroutineType):
            stream.close()
            raise TypeError(f"{layer.wrap_model.__qualname__} must yield its reply, not return it.")
        relayed = relay.outward(stream) if relay else stream
        self._opened += [relayed, stream]
        return relayed

    async def _send_copy(self, request: ModelRequest, llm: LLM) -> AsyncGenerator[StreamChunk, None]:
        """Middleware may have changed it."""
        run = self._run
        self.close_records()  # before a projection's side call is recorded
        if request == self._unchanged:
            request = self._assembled
        else:
            request = await run.assembler.make_sendable(request)
            run.inputs.place()  # dropped, since a replay could not assemble this request
        async with aclosing(self._new_call(request, llm).chunks()) as chunks:
            async for chunk in chunks:
                yield chunk

    def _new_call(self, request: ModelRequest, llm: LLM) -> ModelCall:
        run = self._run
        self.close_records()
        if llm is not run.llm:
            llm.use(run.wiring.runtime)
        call = ModelCall(run.llm, request, run, run.channel, instead=llm)
        self._calls.append(call)
        if request is not self._assembled or llm is not run.llm:
            self._changed += (call,)
        return call


def _passes_through(layer: Middleware) -> bool:
    return getattr(layer, "passes_through", False)  # it may be duck-typed


def _content(reply: StreamAccumulator) -> object:
    return reply.text, reply.tool_calls()
