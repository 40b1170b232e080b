"""The chokepoint: every model call is gated, recorded, retried and billed here."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._storage.recorder import Trail
from .._values.accumulate import StreamAccumulator
from .._values.events import CallFailed, CallResponded, Event
from .._values.loops import off_loop
from .._values.messages import Message, Role
from .._values.model_errors import AuthenticationError, LLMError
from .._values.prefix import AT_ONCE
from .._values.projections import Projection, apply_projections
from .._values.provider import Connection, Encoder, ModelRequest
from .._values.replies import StreamChunk, Usage
from ..errors import ConfigError, describe_error
from .billing import Bill
from .fallbacks import extra_for, in_order, same_server, worth_trying
from .host import HasCallHost, Outgoing, Payer, started_by
from .payers import side_payers
from .provider_tools import with_provider_tools
from .retry import COOLDOWN_SECONDS, pause_before_retry
from .stand_in import stand_in

if TYPE_CHECKING:
    from .llm import LLM

_NOTHING_TO_OPEN: "nullcontext[Sequence[Payer]]" = nullcontext(())


class Channel:
    """What one conversation's calls share, so that each message is encoded and hashed once."""

    def __init__(self) -> None:
        self.trail = Trail()
        self._encoder: tuple[Connection, Encoder] | None = None

    async def encode(self, connection: Connection, request: ModelRequest) -> list[bytes]:
        if self._encoder is None or self._encoder[0] is not connection:
            self._encoder = connection, connection.encoder()
            if len(request.messages) > AT_ONCE:
                return await off_loop(self._encoder[1].encode, request)
        return self._encoder[1].encode(request)


class ModelCall:
    """With no `run`, a call is gated and billed all the same, but no session records it."""

    def __init__(
        self,
        llm: "LLM",
        request: ModelRequest,
        run: HasCallHost | None,
        channel: Channel | None = None,
        *,
        instead: "LLM | None" = None,
    ) -> None:
        """The loop passes its `channel`. A call without one is a side call.

        The request was made for `llm`. With `instead`, it goes to that model and its fallbacks.
        """
        self.reply = StreamAccumulator()
        self.id: str | None = None
        self.is_answered = False
        self._llm, self._request = llm, request
        self._asked_llm, self._asked_extra, self._asked_field = llm, request.extra, request.reasoning_field
        self._first = instead or llm
        self._untried = in_order(self._first)
        self._recorded: list[bytes] | None = None
        self._take_next_model()
        paying = run or started_by.get()
        self._paying = paying.call_host if paying else None
        self._host = self._paying if run else None
        self._is_side_call = channel is None
        self._channel = channel or Channel()
        self._billed: Usage | None = None
        self._started = 0.0
        self._passed: tuple[Projection, ...] = ()

    async def chunks(self) -> AsyncGenerator[StreamChunk, None]:
        """After a `void` chunk, what came before does not count."""
        host = self._host
        if self._paying and self._is_side_call:
            await self._protect(self._paying.protective_projections())
        replayed = host.replayed(self._asked) if host else None
        if replayed:
            self.reply.add(replayed)
            yield replayed
            self.is_answered = True
            return
        is_turn = host and not self._is_side_call
        async with _NOTHING_TO_OPEN if is_turn else self._side_payers() as opened:
            payers, attempt = host.payers() if host and is_turn else opened, 0
            while True:
                shown, chunks = False, self._attempt(payers)
                try:
                    try:
                        async for chunk in chunks:
                            shown = True
                            yield chunk
                    except BaseException:
                        await chunks.aclose()
                        raise
                    break
                except BaseException as error:
                    pause = pause_before_retry(error, attempt, self._llm.max_retries)
                    if pause is None:
                        self._untried = worth_trying(self._untried, self._llm, error)
                    falls_back = pause is None and bool(self._untried)
                    self._failed(error, pause, self._untried[0] if falls_back else None)
                    if shown and isinstance(error, LLMError):
                        self.reply = StreamAccumulator()
                        yield StreamChunk(void=True)
                    if pause is None and not falls_back:
                        raise
                self.reply = StreamAccumulator()
                if pause is None:
                    self._llm.resting_until = time.monotonic() + COOLDOWN_SECONDS
                    self._take_next_model()
                    attempt = 0
                else:
                    await asyncio.sleep(pause)
                    attempt += 1
            self.is_answered = True
            if self._is_side_call:
                self.set_aside()

    def answered(self, message: Message | None) -> None:
        """Close the record, once the reply has its place."""
        if self._host and self.reply.usage:
            place = self._host.locate(message) if message else None
            calls = len(message.tool_calls or ()) if message else 0
            self._emit(
                CallResponded(self._latency(), self.reply.usage, calls, self.reply.finish_reason, place)
            )

    def set_aside(self) -> None:
        """Close the record of a whole reply that does not enter the transcript. The audit keeps it."""
        calls = self.reply.tool_calls() or None
        self.answered(Message(role=Role.ASSISTANT, content=self.reply.text or None, tool_calls=calls))

    @property
    def llm(self) -> "LLM":
        """The model that was tried last."""
        return self._llm

    @property
    def _asked(self) -> ModelRequest:
        """The request with no fallback's changes."""
        if self._request.extra is self._asked_extra:
            return self._request
        return evolve(self._request, extra=self._asked_extra)

    @asynccontextmanager
    async def _side_payers(self) -> AsyncIterator[list[Payer]]:
        async with side_payers(self._asked_llm, self._paying) as payers:
            for payer in payers:
                await self._protect(payer.projections)
            async with self._host.held() if self._host else nullcontext():
                yield payers

    async def _protect(self, projections: Sequence[Projection]) -> None:
        """Pass a side call through those that it has not passed yet."""
        if new := [each for each in projections if not any(each is other for other in self._passed)]:
            self._passed += tuple(new)
            messages = await apply_projections(new, self._request.messages)
            self._request = evolve(self._request, messages=messages)

    def _take_next_model(self) -> None:
        old, llm = self._llm, self._untried[0]
        self._llm, self._untried = llm, self._untried[1:]
        if llm is old:
            return
        extra, field = self._asked_extra, self._asked_field
        if llm is not self._asked_llm:
            asked, own = self._asked_llm.reasoning_config, llm.reasoning_config
            extra = extra_for(extra, asked, own, same_vendor=same_server(llm, self._first))
            field = own.response_field if own else None
        self._request, self._recorded = evolve(self._request, extra=extra, reasoning_field=field), None

    async def _attempt(self, payers: Sequence[Payer]) -> AsyncGenerator[StreamChunk, None]:
        self._billed, self._started = None, 0.0
        connection, request, host = await self._llm.prepare(), self._request, self._host
        if request.extra or "model" in request.options:
            _check_extra({**request.options, **request.extra}, self._llm)
        if stand_in.get():
            connection = await connection.route(request)
        if "provider_tools" in request.options and connection.calls_a_model:
            request = with_provider_tools(request, self._llm, self._untried)
        pieces = await self._channel.encode(connection, request)
        body = b"".join(pieces)
        bill = Bill(self._llm, await payers[-1].facts(self._llm), request, len(body))
        sent = complete = False
        try:
            if connection.calls_a_model:
                await bill.reserve(payers, "side" if self._is_side_call else "turn")
            if bill.max_output_tokens != request.options.get("max_tokens"):
                request = evolve(request, options={**request.options, "max_tokens": bill.max_output_tokens})
                pieces = await self._channel.encode(connection, request)
                body = b"".join(pieces)
            if not connection.encodes_in_send:
                await self._record(request, pieces)
                sent = True
            chunks = connection.send(body, request)
            try:  # not `aclosing`, whose objects every waiting call would hold
                async for chunk in chunks:
                    if chunk.sending:
                        await self._record(request, chunk.sending)
                        sent = True
                        continue
                    if not sent:
                        raise ConfigError(
                            f"{type(connection).__name__} answered a request that it never showed."
                        )
                    if chunk.input_usage:
                        bill.counted = chunk.input_usage
                        continue
                    self.reply.add(chunk)
                    yield chunk
            finally:
                await chunks.aclose()
            complete = True
        except LLMError as error:
            sent = sent and (error.maybe_billed or self.reply.size > 0)
            raise
        finally:
            reported = self.reply.usage
            try:
                if sent:
                    self._billed = self.reply.usage = bill.count(self.reply, complete)
                    if host:
                        host.bill(self._billed)
                    elif self._paying:
                        self._paying.charge(self._billed)
            finally:
                await bill.settle(complete)
        if reported is None and request.stream and request.include_usage:
            yield StreamChunk(usage=self._billed)

    async def _record(self, request: ModelRequest, pieces: list[bytes]) -> None:
        """Write down what is about to leave, unless the last attempt sent the same."""
        if self._host and pieces != self._recorded:
            outgoing = Outgoing(self._llm, request, pieces, self._asked, self._is_side_call, self.id)
            self.id, self._recorded = await self._host.record(outgoing, self._channel.trail), pieces
        self._started = time.monotonic()

    def _failed(self, error: BaseException, pause: float | None, fallback: "LLM | None") -> None:
        name = f"{fallback.model} on {fallback.backend}" if fallback else None
        if name and isinstance(error, AuthenticationError):
            # The run goes on, and this does not pass by itself.
            logging.getLogger("minimal_agent").warning(
                "Signing in for %s on %s failed, so %s answers in its place until that is fixed: %s",
                self._llm.model,
                self._llm.backend,
                name,
                describe_error(error),
            )
        if self._started:
            cause = describe_error(error) if isinstance(error, Exception) else "cancelled"
            self._emit(CallFailed(cause, self._latency(), self._billed, 0 if fallback else pause, name))

    def _latency(self) -> int:
        return round((time.monotonic() - self._started) * 1000)

    def _emit(self, event: Event) -> None:
        if self._host:
            event.call_id = self.id
            self._host.emit(event)


def _check_extra(extra: Mapping[str, Any], llm: "LLM") -> None:
    """Refuse fields that would send something dearer than what the gates were shown."""
    # A name in the model's own settings stands beside its prices.
    own = llm.reasoning_config.request_params if llm.reasoning_config else {}
    if extra.get("model", llm.model) not in (llm.model, own.get("model", llm.model)):
        raise ConfigError(
            f"The request names the model {extra['model']!r}, but it is priced as {llm.model!r}. "
            "Choose a model with LLM(name) or llm.sibling(name), "
            "or in middleware with call_next(request, name)."
        )
    for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
        limit = extra.get(name, 1)
        if not isinstance(limit, int) or limit < 1:
            raise ConfigError(
                f"The request sets {name} to {limit!r}, which would lift the output limit that the budget "
                "reserves. Give a whole number above 0, or use the option max_tokens."
            )
