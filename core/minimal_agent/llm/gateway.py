"""The chokepoint: every model call is gated, recorded, retried and billed here."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, nullcontext
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ..audit.givens import Givens, options_of
from ..audit.recorder import Trail
from ..bus.events import CallFailed, CallRequested, CallResponded, Event
from ..context.projections import apply_projections
from ..internal.loops import finish
from ..plugins.injection import resolved
from .accumulate import StreamAccumulator
from .errors import LLMError
from .facts import ModelFacts
from .gates import CallOutcome, LimitReached, PlannedCall
from .messages import Message, Role
from .provider import Connection, Encoder, ModelRequest, ReasoningConfig
from .replies import StreamChunk, Usage
from .retry import COOLDOWN_SECONDS, pause_before_retry, worth_a_fallback

if TYPE_CHECKING:
    from ..loop.run import Run
    from .facade import LLM

BYTES_PER_TOKEN = 4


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
    """With no `run`, a call is only retried."""

    def __init__(
        self, llm: "LLM", request: ModelRequest, run: "Run | None", channel: Channel | None = None
    ) -> None:
        """The loop passes its `channel`. A call without one is a side call."""
        self.reply = StreamAccumulator()
        self.id: str | None = None
        # A model that is resting is the last resort.
        ready = sorted((llm, *llm.fallbacks), key=lambda each: each.resting_until > time.monotonic())
        self._llm, self._request, self._fallbacks = llm, request, ready
        self._extra = request.extra
        self._fall_back()
        self._run = run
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
        writer = self._run.scope.writer if self._run else None
        async with writer.held() if writer and self._purpose == "side" else nullcontext():
            attempt = 0
            while True:
                self.reply, shown = StreamAccumulator(), False
                try:
                    async with aclosing(self._attempt()) as chunks:
                        async for chunk in chunks:
                            shown = True
                            yield chunk
                    break
                except BaseException as error:
                    pause = pause_before_retry(error, attempt, self._llm.max_retries)
                    giving_up = pause is None and worth_a_fallback(error) and bool(self._fallbacks)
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

    async def _attempt(self) -> AsyncGenerator[StreamChunk, None]:
        self._billed, self._started = None, 0.0
        connection, request, run = await self._llm.prepare(), self._request, self._run
        pieces = self._channel.encode(connection, request)
        facts = await run.wiring.facts(self._llm) if run else ModelFacts()
        planned, reservations = None, []
        sent = complete = False
        try:
            if run and (gates := run.wiring.gates):
                planned = self._plan(run, facts, pieces)
                for gate in gates:
                    reservations.append((gate, await _reserve(gate, planned)))
                if planned.max_output_tokens != request.options.get("max_tokens"):
                    request = evolve(
                        request, options={**request.options, "max_tokens": planned.max_output_tokens}
                    )
                    pieces = self._channel.encode(connection, request)
            if run and pieces != self._recorded:
                await self._record(run, request, pieces)
            self._started, sent = time.monotonic(), True
            async with aclosing(connection.send(b"".join(pieces), request)) as chunks:
                async for chunk in chunks:
                    self.reply.add(chunk)
                    yield chunk
            complete = True
        except LLMError as error:
            sent = sent and (error.maybe_billed or self.reply.size > 0)
            raise
        finally:
            reported = self.reply.usage
            if sent:
                self._billed = self.reply.usage = _priced(reported or _estimate(pieces, self.reply), facts)
                if run and not (run.scope.writer and run.scope.writer.halted):
                    run.scope.bill(self._billed)
            if planned and reservations:
                outcome = CallOutcome(call=planned, usage=self._billed, complete=complete)
                await finish(asyncio.ensure_future(_settle(reservations, outcome)))
        if reported is None and request.stream and request.include_usage:
            yield StreamChunk(usage=self._billed)

    def _plan(self, run: "Run", facts: ModelFacts, pieces: list[bytes]) -> PlannedCall:
        *_, outermost = run.lineage()
        return PlannedCall(
            llm=self._llm,
            facts=facts,
            agent=outermost.spec.name,
            request=self._request,
            input_bytes=sum(map(len, pieces)),
            max_output_tokens=self._request.options.get("max_tokens"),
            purpose=self._purpose,
            session_id=outermost.scope.session_id,
            agent_id=run.scope.agent_id,
            run_id=outermost.id,
        )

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
            cause = f"{type(error).__name__}: {error}" if isinstance(error, Exception) else "cancelled"
            self._emit(CallFailed(cause, self._latency(), self._billed, pause))

    def _latency(self) -> int:
        return round((time.monotonic() - self._started) * 1000)

    def _emit(self, event: Event) -> None:
        if self._run:
            event.call_id = self.id
            self._run.scope.bus.emit(event)


async def _reserve(gate: Any, call: PlannedCall) -> Any:
    try:
        return await resolved(gate.reserve(call))
    except LimitReached:
        raise
    except Exception as error:
        name = type(gate).__name__
        raise LimitReached(
            f"The gate {name} failed, so the call is refused: {type(error).__name__}: {error}"
        ) from error


async def _settle(reservations: Sequence[tuple[Any, Any]], outcome: CallOutcome) -> None:
    for gate, reservation in reversed(reservations):
        try:
            if hasattr(gate, "settle"):
                await resolved(gate.settle(reservation, outcome))
        except Exception as error:
            # The reply is paid for, so it is kept.
            logging.getLogger("minimal_agent").warning(
                "The gate %s failed to settle: %s", type(gate).__name__, error
            )


def _priced(usage: Usage, facts: ModelFacts) -> Usage:
    """A cost that the provider reports wins."""
    cost = facts.cost(usage) if usage.cost_usd is None else None
    return usage if cost is None else usage.model_copy(update={"cost_usd": cost})


def _estimate(pieces: list[bytes], reply: StreamAccumulator) -> Usage:
    sent, got = -(-sum(map(len, pieces)) // BYTES_PER_TOKEN), -(-reply.size // BYTES_PER_TOKEN)
    return Usage(prompt_tokens=sent, completion_tokens=got, total_tokens=sent + got, estimated=True)
