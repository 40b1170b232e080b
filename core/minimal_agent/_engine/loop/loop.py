"""The loop: assemble a request, call the model, run its tools, repeat."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import define

from ..._model.gates import LimitReached
from ..._model.models import Models
from ..._storage.log import Log
from ..._storage.states import Runs
from ..._values import structured
from ..._values.finish import PAUSED, why_unfinished
from ..._values.messages import Message, Role
from ..._values.model_errors import ContextOverflowError, OutputValidationError
from ..._values.replies import GenerateResponse
from ..session.bus import Bus
from ..session.inbox import Inbox
from ..tools.catalog import Catalog
from .batch import Batch
from .ending import Endings
from .exchange import Exchange
from .middleware import AssembleAgain, MadeUp, Middleware
from .recovery import unfinished_batch

if TYPE_CHECKING:
    from .run import Run

MAX_REASSEMBLIES = 16
MAX_OUTPUT_RETRIES = 2
GO_ON = "Your reply was paused. Go on from where it stopped."


@define
class Loop:
    """One run's turns."""

    _run: "Run"
    _log: Log
    _inbox: Inbox
    _bus: Bus
    _catalog: Catalog
    _models: Models
    _layers: Sequence[Middleware]
    """The middleware that wraps model calls, outermost first."""

    async def take_turns(self) -> tuple[str, str | None]:
        """Return the run's status, and the reason for it."""
        run = self._run
        if await self._do_other_work():
            return "completed", None
        if unfinished := unfinished_batch(run.context):
            await self._catalog.refresh()
            await unfinished.run(run)
        if not run.resumed or self._log.state(Runs).last_status == "completed":
            self._log.state(Endings).clear()
        if await self._ends_with_value():
            return "completed", None
        max_turns, output_retries = run.spec.max_turns, 0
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
            if turns or unfinished:
                self._inbox.steer()
            turns += 1
            reply = await self._call_model()
            if cause := _why_stopped(reply):
                await run.hand_over(run.batch.take_stored())
                return "truncated", f"Stopped because {cause}."
            if reply.tool_calls:
                await run.batch.run(run)
                if await self._ends_with_value():
                    return "completed", None
                continue
            if reply.finish_reason == PAUSED:
                # Some models refuse a request that ends with their own words.
                run.context.add(Message(role=Role.USER, content=GO_ON))
                continue
            if not (run.options.output or reply.text.strip()):
                return "truncated", "Stopped because the model's reply was empty."
            try:
                run.output = run.options.output and structured.parse(run.options.output, reply.text)
                return "completed", None
            except OutputValidationError as error:
                output_retries += 1
                if output_retries > MAX_OUTPUT_RETRIES:
                    raise
                run.context.add(
                    Message(role=Role.USER, content=f"{error} Answer again, with the JSON alone.")
                )

    async def _ends_with_value(self) -> bool:
        """Whether a call of the latest reply ended the run."""
        run, ending = self._run, self._log.state(Endings).first()
        if ending is None:
            return False
        run.output, run.text = ending.value, ending.text
        if self._log.live[-1].role is not Role.ASSISTANT:
            # Some providers refuse a user's message straight after a tool's result.
            await run.hand_over(run.add_reply(Message(role=Role.ASSISTANT, content=ending.text or "Done.")))
        return True

    async def _do_other_work(self) -> bool:
        """Whether the caller's work, or a step's, took the place of the model's turns."""
        run = self._run
        if run.options.work:
            result = await run.options.work()
        else:
            result = await run.decide("instead_of_turns", run.assembler.assemble)
        if isinstance(result, str):
            await run.hand_over(run.add_reply(Message(role=Role.ASSISTANT, content=result)))
        return bool(run.options.work or result)

    async def _call_model(self, *, wrap_up: bool = False) -> GenerateResponse:
        """Get one reply and store it."""
        run, reassemblies = self._run, 0
        while True:
            run.inputs.begin(self._log.position, wrap_up)
            request = await run.assembler.assemble(wrap_up)
            limit = None if wrap_up else await run.decide("before_call", request)
            if limit:
                await self._wrap_up()
                raise limit
            run.call = exchange = Exchange(run, request, self._layers, self._models)
            try:
                response = await exchange.response(self._log.call_ids)
                run.check_wanted()
                run.call = None
                stored = self._store(response, exchange, wrap_up)
                break
            except AssembleAgain as again:
                reassemblies += 1
                if reassemblies > MAX_REASSEMBLIES:
                    raise again.__cause__ or again from None
            finally:
                exchange.close_records()
        await run.notify("after_call", exchange.usage)
        for usage in exchange.usages:
            await run.report(usage)
        await run.hand_over(stored)
        return response

    def _store(self, response: GenerateResponse, exchange: Exchange, wrap_up: bool) -> list[Message]:
        run = self._run
        reply = Message(
            role=Role.ASSISTANT,
            content=response.text or response.refusal or "",
            reasoning=response.reasoning,
            tool_calls=None if wrap_up else response.tool_calls,
            opaque=response.opaque,
        )
        stored = run.add_reply(reply)
        if exchange.is_made_up:
            run.call_id = None  # its tool calls are no model call's
            self._bus.emit(MadeUp(reply=len(self._log.lines) - 1 if stored else None))
        run.batch = Batch(run.context, reply.tool_calls or [])
        if cause := _why_stopped(response):
            run.batch.close(cause)  # written with the reply, so that a restart does not run its calls
        exchange.close_records(stored[-1] if stored else None)
        return stored

    async def _wrap_up(self) -> None:
        try:
            await self._call_model(wrap_up=True)
        except (LimitReached, ContextOverflowError):
            return  # the run stops for its first limit, with no summary


def _why_stopped(reply: GenerateResponse) -> str | None:
    """Why the run cannot go on from this reply, if it cannot."""
    return None if reply.finish_reason == PAUSED else why_unfinished(reply)
