"""The chokepoint: every model call is gated, recorded, retried and billed here."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._engine.loop.inputs import Givens, options_of
from .._storage.recorder import Trail
from .._values.accumulate import StreamAccumulator
from .._values.events import CallFailed, CallRequested, CallResponded, Event
from .._values.loops import finish
from .._values.messages import Message, Role
from .._values.model_errors import LLMError
from .._values.projections import apply_projections
from .._values.provider import Connection, Encoder, ModelRequest, ReasoningConfig
from .._values.replies import StreamChunk, Usage
from ..errors import describe_error
from .billing import Bill
from .payers import Payer, run_payers, side_payers
from .retry import COOLDOWN_SECONDS, pause_before_retry
from .running import started_by

if TYPE_CHECKING:
    from .._engine.loop.run import Run
    from .llm import LLM


class Channel:
    """What one conversation's calls share, so that each message is encoded and hashed once."""

    def __init__(self) -> None:
        self.trail, self.givens = Trail(), Givens()
        self._encoder: tuple[Connection, Encoder] | None = None

    def encode(self, connection: Connection, request: ModelRequest) -> list[bytes]:
        if self._encoder is None or self._encoder[0] is not connection:
            self._encoder = connection, connection.encoder()
        return self._encoder[1].encode(request)


class ModelCall:
    """With no `run`, a call is gated and billed all the same, but no session records it."""

    def __init__(
        self, llm: "LLM", request: ModelRequest, run: "Run | None", channel: Channel | None = None
    ) -> None:
        """The loop passes its `channel`. A call without one is a side call."""
        self.reply = StreamAccumulator()
        self.id: str | None = None
        # A model that is resting is the last resort.
        ready = sorted((llm, *llm.fallbacks), key=lambda each: each.resting_until > time.monotonic())
        self._llm, self._request, self._fallbacks = llm, request, ready
        self._asked_llm, self._extra = llm, request.extra
        self._fall_back()
        self._run = run
        self._paying = run or started_by.get()
        self._purpose = "turn" if channel else "side"
        self._channel = channel or Channel()
        self._recorded: list[bytes] | None = None
        self._billed: Usage | None = None
        self._started = 0.0

    async def chunks(self) -> AsyncGenerator[StreamChunk, None]:
        """After a `void` chunk, what came before does not count."""
        if self._run and self._purpose == "side":
            protective = [each for each in self._run.wiring.projections if getattr(each, "protective", False)]
            self._request = evolve(
                self._request, messages=await apply_projections(protective, self._request.messages)
            )
        if self._run and (tape := next(filter(None, (s.tape for s in self._run.scope.lineage())), None)):
            self.reply.add(chunk := tape.answer(self._asked))
            yield chunk
            return
        async with AsyncExitStack() as stack:
            if self._run and self._purpose == "turn":
                payers = run_payers(self._run)
            else:
                payers = await stack.enter_async_context(side_payers(self._asked_llm, self._paying))
                if self._run:
                    await stack.enter_async_context(self._run.scope.held())
            attempt = 0
            while True:
                self.reply, shown = StreamAccumulator(), False
                try:
                    async with aclosing(self._attempt(payers)) as chunks:
                        async for chunk in chunks:
                            shown = True
                            yield chunk
                    break
                except BaseException as error:
                    pause = pause_before_retry(error, attempt, self._llm.max_retries)
                    giving_up = pause is None and self._llm.gives_way(error) and bool(self._fallbacks)
                    self._failed(error, 0 if giving_up else pause)
                    if shown and isinstance(error, LLMError):
                        self.reply = StreamAccumulator()
                        yield StreamChunk(void=True)
                    if giving_up:
                        self._llm.resting_until = time.monotonic() + COOLDOWN_SECONDS
                        self._fall_back()
                        attempt = 0
                        continue
                    if pause is None:
                        raise
                await asyncio.sleep(pause)
                attempt += 1
            if self._purpose == "side":
                calls = self.reply.tool_calls() or None
                self.answered(Message(role=Role.ASSISTANT, content=self.reply.text or None, tool_calls=calls))

    def answered(self, message: Message | None) -> None:
        """Close the record, once the reply has its place."""
        if self._run and self.reply.usage:
            recorder = self._run.scope.recorder
            place = recorder.reply(message) if recorder and message else None
            calls = len(message.tool_calls or ()) if message else 0
            self._emit(
                CallResponded(self._latency(), self.reply.usage, calls, self.reply.finish_reason, place)
            )

    @property
    def _asked(self) -> ModelRequest:
        """The request with no fallback's changes."""
        return (
            self._request if self._request.extra is self._extra else evolve(self._request, extra=self._extra)
        )

    def _fall_back(self) -> None:
        old, self._llm = self._llm, self._fallbacks.pop(0)
        if self._llm is not old:
            # How to ask for reasoning belongs to the model.
            theirs, ours = old.reasoning_config or ReasoningConfig(), self._llm.reasoning_config
            extra = {
                k: v
                for k, v in self._request.extra.items()
                if k not in (*theirs.request_params, theirs.effort_param)
            }
            effort = self._request.extra.get(theirs.effort_param)
            if ours and effort and effort != theirs.request_params.get(theirs.effort_param):
                extra[ours.effort_param] = effort
            field = ours.response_field if ours else None
            self._request = evolve(
                self._request, extra=(ours.request_params if ours else {}) | extra, reasoning_field=field
            )
            self._recorded = None

    async def _attempt(self, payers: list[Payer]) -> AsyncGenerator[StreamChunk, None]:
        self._billed, self._started = None, 0.0
        connection, request, run = await self._llm.prepare(), self._request, self._run
        pieces = self._channel.encode(connection, request)
        facts = await payers[-1].wiring.facts(self._llm)
        bill = Bill(self._llm, facts, request, sum(map(len, pieces)))
        sent = complete = False
        try:
            await bill.reserve(payers, self._purpose)
            if bill.max_output_tokens != request.options.get("max_tokens"):
                request = evolve(request, options={**request.options, "max_tokens": bill.max_output_tokens})
                pieces = self._channel.encode(connection, request)
            if run and pieces != self._recorded:
                await self._record(run, request, pieces)
            self._started, sent = time.monotonic(), True
            async with aclosing(connection.send(b"".join(pieces), request)) as chunks:
                async for chunk in chunks:
                    if chunk.input_usage:
                        bill.counted = chunk.input_usage
                        continue
                    self.reply.add(chunk)
                    yield chunk
            complete = True
        except LLMError as error:
            sent = sent and (error.maybe_billed or self.reply.size > 0)
            raise
        finally:
            reported = self.reply.usage
            try:
                if sent:
                    self._billed = self.reply.usage = bill.count(self.reply, complete)
                    if run:
                        run.bill(self._billed)
                    elif self._paying:
                        self._paying.charge(self._billed)
            finally:
                if bill.reservations:
                    await finish(asyncio.ensure_future(bill.settle(complete)))
        if reported is None and request.stream and request.include_usage:
            yield StreamChunk(usage=self._billed)

    async def _record(self, run: "Run", request: ModelRequest, pieces: list[bytes]) -> None:
        earlier = self.id
        self.id, self._recorded = run.next_call_id(current=self._purpose == "turn"), pieces
        scope, hashed = run.scope, None
        if scope.recorder:
            head: dict[str, Any] = {
                "call_id": self.id,
                "run_id": run.id,
                "model": self._llm.model,
                "backend": str(self._llm.backend),
            }
            if self._purpose == "side":
                head["purpose"] = self._purpose
                run.channel.givens.side_call(self.id, earlier)
                given = {"options": options_of(self._asked)}
            else:
                head |= run.channel.givens.place()
                given = run.channel.givens.values(run, self._asked)
            hashed = await scope.recorder.call(head, self._channel.trail, request, pieces, given)
        event = CallRequested(len(scope.log.lines), hashed)
        event.model, event.backend = self._llm.model, str(self._llm.backend)
        self._emit(event)
        await scope.flush()

    def _failed(self, error: BaseException, pause: float | None) -> None:
        if self._started:
            cause = describe_error(error) if isinstance(error, Exception) else "cancelled"
            self._emit(CallFailed(cause, self._latency(), self._billed, pause))

    def _latency(self) -> int:
        return round((time.monotonic() - self._started) * 1000)

    def _emit(self, event: Event) -> None:
        if self._run:
            event.call_id = self.id
            bus = self._run.scope.bus
            self._run.on_own_loop(bus.deliver, bus.record(event))
