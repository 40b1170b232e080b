"""The loop: assemble a request, call the model, run its tools, repeat."""

import math
from typing import TYPE_CHECKING

from ..._model.gates import LimitReached
from ..._plugins.injection import resolved
from ..._values.finish import GO_ON, PAUSED, why_unfinished
from ..._values.messages import Message, Role
from ..._values.model_errors import BadRequestError, ContextOverflowError
from ..._values.replies import GenerateResponse
from . import handoff
from .answers import Answers
from .batch import Batch, note_tools
from .exchange import Exchange
from .middleware import AssembleAgain, MadeUp
from .recovery import unfinished_batch
from .written_calls import MAX_WRITTEN_CALLS, WRITTEN_CALL

if TYPE_CHECKING:
    from .run import Run

MAX_REASSEMBLIES = 16


class Loop:
    """One run's turns."""

    def __init__(self, run: "Run") -> None:
        self._run, self._log, self._inbox = run, run.scope.log, run.scope.inbox
        self._answers = Answers(run)

    async def take_turns(self) -> tuple[str, str | None]:
        """Return the run's status, and the reason for it."""
        run, answers = self._run, self._answers
        if run.reader_queue:
            run.reader_queue.begin(run, answers)
        if await self._do_other_work():
            return "completed", None
        if unfinished := unfinished_batch(run.context):
            await run.wiring.catalog.refresh()
            await self._run_calls(unfinished)
        if await answers.take_stored():
            return "completed", None
        max_turns, written_calls = run.options.max_turns or run.spec.max_turns, 0
        turns = self._inbox.replies  # a restart does not reset it
        allowed = max(1, math.ceil(turns / max_turns)) * max_turns
        while True:
            if turns == allowed:
                limit = LimitReached(
                    f"Stopped after {turns} turns (max_turns = {max_turns}).", key="max_turns"
                )
                decision = await run.decide("at_limit", limit)
                if decision == "wrap_up":
                    await self._wrap_up()
                if decision != "extend":
                    return "max_turns", str(limit)
                allowed += max_turns
            await handoff.carry_out(run)
            if turns or unfinished:
                self._inbox.steer()
            turns += 1
            reply, cause = await self._call_model()
            if cause:
                await run.hand_over(run.batch.take_stored())
                return "truncated", f"Stopped because {cause}."
            if reply.tool_calls:
                written_calls = 0
                await self._run_calls(run.batch)
                if await answers.take_ending():
                    return "completed", None
            elif reply.finish_reason == PAUSED:
                # Some models refuse a request that ends with their own words.
                run.context.add(Message(role=Role.USER, content=GO_ON))
            elif not (answers.type or reply.text.strip()):
                return "truncated", "Stopped because the model's reply was empty."
            elif answers.is_written_call(reply.text):
                written_calls += 1
                if written_calls > MAX_WRITTEN_CALLS:
                    return "truncated", "Stopped because the model kept writing its tool call as text."
                answers.send_back(WRITTEN_CALL)
            elif await answers.take_text(reply.text):
                return "completed", None
            del reply  # all that a session keeps through its next call slows the garbage collector

    async def _run_calls(self, batch: Batch) -> None:
        self._run.batch = batch
        await self._answers.take_calls(batch)
        await batch.run(self._run)

    async def _do_other_work(self) -> bool:
        """Whether the caller's work, or a step's, took the place of the model's turns."""
        run = self._run
        if run.options.work:
            result = await run.options.work()
        else:
            result = await run.decide("instead_of_turns", run.assembler.assemble)
        if isinstance(result, str):
            await run.hand_over(run.add_reply(Message(role=Role.ASSISTANT, content=result)))
            run.output = run.text if self._answers.type is None else None
        return bool(run.options.work or result)

    async def _call_model(self, *, wrap_up: bool = False) -> tuple[GenerateResponse, str | None]:
        """Get one reply and store it. Also returns why the run cannot go on from it, if it cannot."""
        run, reassemblies = self._run, 0
        wiring = run.wiring  # a handoff changes it
        while True:
            run.inputs.begin(self._log.position, wrap_up, self._answers.request())
            request = await run.assembler.assemble(wrap_up)
            limit = None if wrap_up else await run.decide("before_call", request)
            if limit:
                await self._wrap_up()
                raise limit
            run.call = exchange = Exchange(run, request, wiring.model_wrappers, wiring.models)
            try:
                response = await exchange.response(self._log.call_ids)
                cause = None if response.finish_reason == PAUSED else why_unfinished(response)
                if response.tool_calls and not (wrap_up or cause):
                    await note_tools(run, response.tool_calls)
                run.check_wanted()
                run.call = None
                stored = self._store(response, exchange, wrap_up, cause)
                break
            except AssembleAgain as again:
                reassemblies += 1
                if reassemblies > MAX_REASSEMBLIES:
                    raise again.__cause__ or again from None
            except BadRequestError as error:
                if not self._answers.give_up_format(error):
                    raise
            finally:
                exchange.close_records()
        await run.notify("after_call", exchange.usage)
        if run.options.on_usage:
            for usage in exchange.usages:
                await resolved(run.options.on_usage(usage))
        await run.hand_over(stored)
        return response, cause

    def _store(
        self, response: GenerateResponse, exchange: Exchange, wrap_up: bool, cause: str | None
    ) -> list[Message]:
        run = self._run
        reply = Message(
            role=Role.ASSISTANT,
            content=response.text or response.refusal or "",
            reasoning=response.reasoning,
            tool_calls=None if wrap_up else response.tool_calls,
            opaque=response.opaque,
            citations=response.citations,
            provider_tool_uses=response.provider_tool_uses,
        )
        stored = run.add_reply(reply)
        self._answers.mark_calls(reply.tool_calls or ())
        if exchange.is_made_up:
            run.call_id = None  # its tool calls are no model call's
            run.scope.bus.emit(MadeUp(reply=len(self._log.lines) - 1 if stored else None))
        run.batch = Batch(run.context, reply.tool_calls or [])
        if cause:
            run.batch.close(cause)  # written with the reply, so that a restart does not run its calls
        exchange.close_records(stored[-1] if stored else None)
        return stored

    async def _wrap_up(self) -> None:
        try:
            await self._call_model(wrap_up=True)
        except (LimitReached, ContextOverflowError):
            return  # the run stops for its first limit, with no summary
