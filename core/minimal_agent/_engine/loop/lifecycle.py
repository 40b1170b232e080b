"""Around a run's turns: holding the session, taking the input, and opening and closing the record."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from ..._model.gates import LimitReached
from ..._plugins.injection import resolved
from ..._storage.queue import ORIGINS
from ..._storage.states import Runs, Spend
from ..._values.events import RunEnded, RunStarted
from ..._values.messages import Message
from ...errors import ConfigError, SessionBusyError, SessionWaitingError, describe_error
from ..running import running
from ..session.root import RootScope
from . import handoff
from .answers import require_checks
from .loop import Loop
from .recovery import give_up_waiting, has_no_new_message
from .requests import Requests, keep_result
from .steps import RunOutcome
from .terms import is_deferred, terms_of

if TYPE_CHECKING:
    from .run import Run

CONSUMER_SECONDS = 0.02
_SUB_AGENTS_TURN = {"sub_agent": True}


async def live(run: "Run") -> None:
    """The run's task."""
    running.set(run)
    scope = run.scope
    if run.options.defer and (scope.parent or not scope.writer):
        raise ConfigError("defer=True needs a stored session. For a sub-agent, give it to the outermost run.")
    await run.llm.prepare()
    async with scope.held():
        _refuse_if_waiting(run)
        if scope.directory and not scope.parent:
            _holders[scope.directory] = run
        run.wiring = scope.wire(run.spec)
        await run.wiring.start()
        await handoff.begin(
            run, run.source == "resume" or (run.source is None and has_no_new_message(scope.log))
        )
        run.llm = run.wiring.models.current
        await run.llm.prepare()
        await _note_request(run)
        _take_input(run)
        began = _open(run)
        try:
            if run.options.defer:
                from .deferring import Deferral

                scope.questions.deferral = Deferral(run)
            loop = Loop(run)
            await run.notify("before_run")
            if run.source != "resume":
                scope.inbox.stage_notes()  # what the steps just noted
            run.status, run.reason = await loop.take_turns()
        except LimitReached as limit:
            run.status, run.reason = "limit", str(limit)
            if run.reader_queue:  # the iterator has no other way to say why it ends
                logging.getLogger("minimal_agent").warning("%s", limit)
        except asyncio.CancelledError:
            # With no reason given, the program is ending. A live session's turn goes on next time.
            unasked = "abandoned" if run.is_left else "cancelled"
            run.status = run.stop_as or ("interrupted" if run.is_suspending else unasked)
            raise
        except BaseException as error:
            run.status, run.reason = "error", describe_error(error)
            raise
        finally:
            await _close(run, began)
    await scope.bus.drain(CONSUMER_SECONDS)


def _refuse_if_waiting(run: "Run") -> None:
    scope, options = run.scope, run.options
    if not isinstance(run.source, Message) or options.withdraw or scope.parent:
        return
    if (options.defer or is_deferred(scope)) and (questions := scope.questions.open):
        error = SessionWaitingError(
            f"Session {scope.session_id} waits for an answer to {', '.join(each.id for each in questions)}. "
            "Answer first, or pass withdraw=True to drop what was asked and send this message."
        )
        error.questions = questions
        raise error


async def _note_request(run: "Run") -> None:
    """A new message ends the request before it, and may begin one."""
    scope, key = run.scope, run.options.request
    if run.source == "resume" or (run.source is None and (key or has_no_new_message(scope.log))):
        return
    scope.log.state(Requests).begin(key)
    if key:
        await scope.flush(durable=True)  # a crash must not keep the message without its id


def _take_input(run: "Run") -> None:
    """Only now that the session is ours."""
    scope, source = run.scope, run.source
    if run.takes_up and run.takes_up != scope.inbox.turn_id:
        raise SessionBusyError(scope.session_id)  # another process has just finished the turn
    scope.context = run.context
    goes_on = source is None and has_no_new_message(scope.log)
    require_checks(scope, run.options, goes_on or source == "resume")
    # Whoever goes on after a limit has seen the turn end, and asks for a new one.
    run.resumed = source == "resume" or (goes_on and scope.log.state(Runs).last_status != "limit")
    if source != "resume" and not (goes_on and scope.parent and scope.inbox.about == _SUB_AGENTS_TURN):
        if not goes_on:
            give_up_waiting(run.context)
        scope.inbox.end_turn()
    if source == "inbox":
        scope.inbox.start_turn()
    elif source != "resume":
        scope.inbox.stage_notes()
    if isinstance(source, Message):
        run.context.add(source)
    if run.options.defer and not isinstance(source, str) and scope.log.lines:
        scope.inbox.begin_turn(terms_of(run.options))
    elif isinstance(source, Message) and scope.parent and scope.questions.are_deferred:
        scope.inbox.begin_turn(_SUB_AGENTS_TURN)  # so that its turn limit spans the answers
    caller = "agent" if run.outer or scope.parent else "user"
    run.origin = min([caller, *(item.origin for item in scope.inbox.current)], key=ORIGINS.index)


def _open(run: "Run") -> float:
    scope, model, backend = run.scope, run.llm.model, str(run.llm.backend)
    run.started = True
    run.context._begin_run()
    if scope.recorder:
        options = run.options
        flags = {"stream": options.stream, "reasoning": options.reasoning, "effort": options.effort}
        scope.recorder.run_opened(run.id, model, backend, flags)
        if scope.live and isinstance(scope, RootScope) and scope.meta.title is None:
            scope.save_totals()  # so that a list of sessions can name it while it runs
    scope.bus.emit(RunStarted(model, backend, len(scope.log.lines), run.origin))
    return time.monotonic()


async def _close(run: "Run", began: float) -> None:
    run.ending, scope = True, run.scope
    try:
        if deferral := scope.questions.deferral:
            await deferral.aclose()
        for inner in list(run.inner):
            if run.status != "completed" or inner.stop_as or inner.is_left:
                await inner.stop("abandoned" if inner.is_left else "cancelled")
        for child in run.closing:
            await child.aclose()
        if not (scope.writer and scope.writer.halted):
            run.keep_unfinished(run.status)
            keep_result(run)
            outcome = RunOutcome(run_id=run.id, status=run.status, reason=run.reason, usage=run.usage)
            async with AsyncExitStack() as steps:  # one that raises does not skip the rest
                for step in reversed(run.wiring.steps_at("after_run")):
                    steps.push_async_callback(_awaited, step, outcome)
    finally:
        scope.questions.deferral = None
        run.call_id, duration = None, round((time.monotonic() - began) * 1000)
        if not scope.recorder:
            scope.log.record(Runs.name, {"id": run.id, "status": run.status})
            scope.inbox.end_turn()
        elif not (scope.writer and scope.writer.halted):
            run.keep_unfinished(run.status)
            if run.status != "interrupted":
                scope.inbox.end_turn()
                scope.log.state(Spend).snapshot()
            scope.recorder.run_closed(
                run.id, run.status, calls=run.calls, duration_ms=duration, reason=run.reason
            )
            scope.save_totals()
        scope.bus.emit(RunEnded(run.status, run.calls, duration, run.reason))


async def _awaited(step: Callable[[RunOutcome], Any], outcome: RunOutcome) -> None:
    await resolved(step(outcome))


_holders: "WeakValueDictionary[Path, Run]" = WeakValueDictionary()


async def wait_for_left_run(directory: Path) -> None:
    """A run that was just broken out of still holds its session for a moment."""
    if (run := _holders.get(directory)) and run.is_left:
        await run.stop("abandoned")
