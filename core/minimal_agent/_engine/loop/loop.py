"""The loop: assemble, gate, call, run tools, repeat."""

import math
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from ..._model.gates import LimitReached
from ..._model.gateway import ModelCall
from ..._values import structured
from ..._values.finish import PAUSED, why_unfinished
from ..._values.messages import Message, Role
from ..._values.model_errors import BadRequestError, ContextOverflowError, OutputValidationError
from ..._values.projections import apply_projections
from ..._values.provider import ModelRequest
from ..._values.replies import GenerateResponse
from ...errors import ConfigError
from .batch import Batch
from .recovery import unfinished_batch

if TYPE_CHECKING:
    from .run import Run

MAX_OVERFLOW_RETRIES = 8
MAX_REJECTED_RETRIES = 16
MAX_OUTPUT_RETRIES = 2
GO_ON = "Your reply was paused. Go on from where it stopped."
WRAP_UP = "You have no more turns. Call no tools. Say what you did, what you found and what is left."


async def take_turns(run: "Run") -> tuple[str, str | None]:
    """Return the run's status, and the reason for it."""
    work = run.options.work
    done = await (work() if work else run.step("instead_of_turns", lambda: assemble(run, False)))
    if isinstance(done, str):
        stored = run.add(Message(role=Role.ASSISTANT, content=done))
        run.text = stored[-1].text if stored else ""
        await run.hand_over(stored)
    if work or done:
        return "completed", None
    if batch := unfinished_batch(run.context):
        await run.wiring.catalog.refresh()
        await batch.run(run)
    most, turns, misfits = run.spec.max_turns, run.scope.inbox.replies, 0  # a restart does not reset it
    allowed = max(1, math.ceil(turns / most)) * most
    while True:
        if turns == allowed:
            limit = LimitReached(f"Stopped after {turns} turns (max_turns = {most}).", key="max_turns")
            decision = await run.step("at_limit", limit)
            if decision != "extend":
                if decision == "wrap_up":
                    await wrap_up(run)
                return "max_turns", str(limit)
            allowed += most
        if turns or batch:
            run.scope.inbox.steer()
        turns += 1
        reply = await call_model(run)
        if cause := why_stopped(reply):
            await run.hand_over(run.batch.take_stored())
            return "truncated", f"Stopped because {cause}."
        if reply.tool_calls:
            await run.batch.run(run)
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
            if (misfits := misfits + 1) > MAX_OUTPUT_RETRIES:
                raise
            run.context.add(Message(role=Role.USER, content=f"{error} Answer again, with the JSON alone."))


def why_stopped(reply: GenerateResponse) -> str | None:
    """Why the run cannot go on from this reply, if it cannot."""
    return None if reply.finish_reason == PAUSED else why_unfinished(reply)


async def call_model(run: "Run", *, last_words: bool = False) -> GenerateResponse:
    """Make one call and store its reply. Returns the reply as the model gave it."""
    rejections = 0
    while True:
        run.channel.givens.begin(run.scope.log.position, last_words)
        request = await assemble(run, last_words)
        if not last_words and (limit := await run.step("before_call", request)):
            await wrap_up(run)
            raise limit
        run.call = call = ModelCall(run.llm, request, run, run.channel)
        try:
            async with aclosing(call.chunks()) as chunks:
                async for chunk in chunks:
                    if run.options.stream:
                        run.show(chunk)
            break
        except BadRequestError as error:
            rejections += 1
            if not await request_changed(run, error, rejections):
                raise
    run.check_wanted()
    run.call = None
    response = call.reply.response(run.scope.log.call_ids)
    calls = None if last_words else response.tool_calls
    text = response.text or response.refusal or ""
    reply = Message(
        role=Role.ASSISTANT,
        content=text,
        reasoning=response.reasoning,
        tool_calls=calls,
        opaque=response.opaque,
    )
    stored = run.add(reply)
    run.batch = Batch(run.context, calls or [])
    if cause := why_stopped(response):
        run.batch.close(cause)  # written with the reply, so that a restart does not run its calls
    call.answered(stored[-1] if stored else None)
    run.text = stored[-1].text if stored else ""
    await run.notify("after_call", response.usage)
    await run.report(response.usage)
    await run.hand_over(stored)
    return response


async def request_changed(run: "Run", error: BadRequestError, rejections: int) -> bool:
    """Whether a step has changed a rejected request, so that it is worth sending again."""
    overflow = isinstance(error, ContextOverflowError) and rejections <= MAX_OVERFLOW_RETRIES
    if overflow and await run.step("on_overflow", error):
        return True
    return rejections <= MAX_REJECTED_RETRIES and bool(await run.step("on_rejected", error))


async def assemble(run: "Run", last_words: bool) -> ModelRequest:
    wiring, options = run.wiring, run.options
    await wiring.catalog.refresh()
    messages = await apply_projections(
        wiring.projections, await run.context.assemble(), wiring.catalog.offered
    )
    if not messages or messages[-1].role is Role.SYSTEM:
        raise ConfigError("There is nothing to send. Add a user message to the context before the run.")
    tools = wiring.catalog.offered
    settings: dict[str, Any] = {"tools": tools, "reasoning": options.reasoning, "effort": options.effort}
    if last_words:
        # The tools stay listed, so that the prefix stays cached and earlier calls stay legal.
        messages = [*messages, Message(role=Role.USER, content=WRAP_UP)]
        settings["tool_choice"] = "none" if tools else None
    if options.output and not tools:
        settings["response_format"] = structured.response_format(options.output)
    return run.llm.request(
        run.repairer.repair(messages),
        settings,
        run.spec.reasoning if run.llm is run.spec.llm else None,
        stream=options.stream,
    )


async def wrap_up(run: "Run") -> None:
    try:
        await call_model(run, last_words=True)
    except (LimitReached, ContextOverflowError):
        return  # the run stops for its first limit, with no last words
