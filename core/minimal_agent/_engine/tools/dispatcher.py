"""The one path of every tool call: middleware, parse, validate, guard, run, render."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from attrs import evolve
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from ..._model.gates import LimitReached
from ..._plugins.injection import overriders, overriding, resolved
from ..._values.credentials import scrub_credentials
from ..._values.events import ToolEnded, ToolStarted
from ..._values.messages import RAW_ARGUMENTS, ContentPart, Message, Role, ToolCall
from ..._values.structured import describe
from ...errors import MinimalAgentError, SessionHaltedError, describe_error, log_error, suggestion
from ..loop.middleware import MadeUp, Middleware, ToolCallChanged
from ..session.bus import Bus
from .base import AnyTool, OutcomeUnknown, ToolContext, ToolError, describe_unexpected
from .catalog import hidden
from .control import FailRun, Finish, Handoff
from .guards import GuardedCall, ToolGuard
from .inner_calls import KEPT_CHARS, CallOutcome
from .origin import as_declared, identity
from .outcomes import Outcomes, digest_of
from .permission import permit
from .services import ToolServices


class _Failed(Exception):
    def __init__(self, status: str, text: str) -> None:
        self.status = status
        self.text = scrub_credentials(text)  # a validator or a guard may quote an exception


class Outcome(NamedTuple):
    """What came of a tool call. A failure is an outcome too."""

    result: Message
    status: str
    parts: Sequence[ContentPart] = ()
    """Media to show after the result."""
    tool: AnyTool | None = None
    control: Finish | Handoff | None = None
    """What the tool returned, if that changes the run's course."""


BeforeInvoke = Callable[[GuardedCall], Awaitable[None]]


class Dispatcher:
    """One session's."""

    def __init__(
        self, guards: Sequence[Any], middleware: Sequence[Middleware], bus: Bus, services: ToolServices
    ) -> None:
        self._guards, self._bus, self._services = guards, bus, services
        self._checking = overriders(guards, ToolGuard, "check")
        self._reshaping = overriders(guards, ToolGuard, "reshape")
        self._wrappers = overriding(middleware, Middleware, "wrap_tool")
        self.is_wrapped = bool(self._wrappers)

    async def dispatch(
        self, call: ToolCall, tools: Mapping[str, AnyTool], ctx: ToolContext, before_invoke: BeforeInvoke
    ) -> Outcome:
        """Pass the call through the middleware, and run whatever calls come out of it."""
        if not self._wrappers:
            return await self._run(call, tools, ctx, before_invoke)
        outcomes: list[Outcome] = []

        async def enter(depth: int, changed: ToolCall) -> Message:
            if depth == len(self._wrappers):
                changed = changed.model_copy(update={"id": call.id})
                if (changed.name, changed.arguments) != (call.name, call.arguments):
                    self._bus.emit(ToolCallChanged(call.id, changed.name, _storable(changed.arguments, ctx)))
                outcomes.append(await self._run(changed, tools, ctx, before_invoke))
                return outcomes[-1].result
            result = await resolved(self._wrappers[depth](changed, partial(enter, depth + 1)))
            if not isinstance(result, Message | str):
                raise TypeError(f"{self._wrappers[depth].__qualname__} must return a Message or a string.")
            return _result(call, result) if isinstance(result, str) else result

        try:
            result = await enter(0, call.model_copy(deep=True))  # the transcript holds the original
        except ToolError as error:
            result, status = _result(call, f"tool error: {error}"), "error"
        else:
            if passed_on := next((each for each in outcomes if each.result is result), None):
                return passed_on
            status = outcomes[-1].status if outcomes else "ok"
        if not outcomes:  # front ends show a call by these
            self._bus.emit(ToolStarted(call.id, call.name))
            self._bus.emit(ToolEnded(call.id, call.name, status, 0, []))
        self._bus.emit(MadeUp(tool_call_id=call.id))
        if not outcomes:
            _note(ctx, call.id, "not_run" if status == "ok" else "refused")
            return Outcome(_result(call, result.text), status)
        last = outcomes[-1]
        control = last.control if status == "ok" else None
        if isinstance(control, Finish) and result.text != last.result.text:
            # The value that middleware replaced must not come out.
            control = Finish(self.as_answer(result.text))
        return Outcome(_result(call, result.text), status, tool=last.tool, control=control)

    def as_answer(self, result: str) -> str:
        for guard in reversed(self._guards):
            if hasattr(guard, "as_answer"):
                result = guard.as_answer(result)
        return result

    async def _run(
        self, call: ToolCall, tools: Mapping[str, AnyTool], ctx: ToolContext, before_invoke: BeforeInvoke
    ) -> Outcome:
        self._bus.emit(ToolStarted(call.id, call.name))
        started, status = time.monotonic(), "cancelled"
        try:
            try:
                guarded = await self.admit(call, tools, ctx)
            except _Failed as failure:
                status = failure.status
                _note(ctx, call.id, "refused")
                return Outcome(_result(call, failure.text), status, tool=tools.get(call.name))
            _note_start(call, guarded)
            await before_invoke(guarded)
            if _runs_to_end(guarded) and (run := ctx.session._scope.run):
                run.let_finish(call.id, call.name)
            ended, text, parts, control = await _invoke(guarded)
            _note(ctx, call.id, ended)
            status, text, parts = await _reshape(
                guarded, self._reshaping, "ok" if ended == "ran" else "error", text, parts
            )
            control = control if status == "ok" else None
            if not isinstance(control, Finish):  # whose text is the run's answer
                text = guarded.note + text
            return Outcome(_result(call, text), status, parts, tools.get(call.name), control)
        finally:
            run = ctx.session._scope.run
            children = run.spawned.pop(call.id, []) if run else []
            duration = round((time.monotonic() - started) * 1000)
            self._bus.emit(ToolEnded(call.id, call.name, status, duration, children))

    async def admit(self, call: ToolCall, tools: Mapping[str, AnyTool], ctx: ToolContext) -> GuardedCall:
        """All that comes before a call runs: its arguments are checked, and it is ruled on."""
        tool = tools.get(call.name)
        if tool is None:
            offered = [name for name, each in tools.items() if not hidden(self._guards, each)]
            raise _Failed(
                "unknown_tool", f"tool error: unknown tool {call.name!r}. {suggestion(call.name, offered)}"
            )
        if self._services.given:  # a caller of `dispatch` may bring tools that no catalog has bound
            tool = self._services.bind(tool)
        if reason := hidden(self._guards, tool):
            raise _Failed("denied", f"permission denied: {reason}")
        guarded = await _prepare(call, tool, ctx)
        try:
            permitted = await permit(guarded, self._checking, partial(_revise, call, tool, ctx))
        except Exception as error:
            _fail_closed(tool, error, ctx)
        if isinstance(permitted, str):
            raise _Failed("denied", f"permission denied: {permitted}")
        return permitted


async def dispatch(
    call: ToolCall,
    tools_by_name: Mapping[str, AnyTool],
    ctx: ToolContext,
    *,
    before_invoke: Callable[[AnyTool], Awaitable[None]] | None = None,
    on_status: Callable[[str], None] | None = None,
) -> tuple[Message, list[ContentPart]]:
    """Run a call as the loop would. Returns the result, which may be a failure, and any media to show.

    Given a tool's own `ctx`, the call is listed under that tool's in `RunResult.tool_calls`.
    """
    scope, session = ctx.session._scope, ctx.session
    parent = ctx.tool_call_id if ctx.tool_call_id != call.id else None
    ran: list[AnyTool] = []  # middleware may run another tool, or several

    def record(**facts: Any) -> None:
        if parent:
            _record(ctx, call.id, inner=facts)

    async def before(guarded: GuardedCall) -> None:
        ran.append(tool := guarded.tool)
        if parent and _has_effect(tool) and not tool.is_resumable:
            _record_once(call.id, guarded)
        record(
            name=tool.name,
            arguments=_storable(guarded.arguments, ctx),
            outcome="unknown",
            read_only=all(each.is_read_only for each in ran),
        )
        if before_invoke:
            await before_invoke(guarded.tool)
        elif scope.run and may_write(guarded):
            await scope.run.before_side_effect()

    ctx = evolve(ctx, tool_call_id=call.id)
    dispatcher = scope.wiring.dispatcher
    record(parent=parent, name=call.name, arguments=_storable(call.arguments, ctx), outcome="waiting")
    try:
        outcome = await dispatcher.dispatch(call, tools_by_name, ctx, before)
        record(
            outcome=scope.log.state(Outcomes).noted.get(call.id, "ran"),
            text=session.redact(outcome.result.text)[:KEPT_CHARS],
            external=any(each.is_external for each in ran),
        )
    finally:
        if scope.run and scope.run.finishing:
            await scope.run.finished(call.id)
    if on_status:
        on_status(outcome.status)
    if isinstance(outcome.control, Handoff):
        return _result(call, "tool error: only a call that the model makes can hand the session over."), []
    return outcome.result, list(outcome.parts)


def may_write(call: GuardedCall) -> bool:
    return not (call.tool.is_read_only or (call.ctx.read_only and call.tool.can_run_read_only))


def _runs_to_end(call: GuardedCall) -> bool:
    return call.is_approved if call.tool.runs_to_end == "if_approved" else bool(call.tool.runs_to_end)


def _has_effect(tool: AnyTool) -> bool:
    """Whether a second call would do it again."""
    return not (tool.is_read_only or tool.is_idempotent)


def _record(ctx: ToolContext, call_id: str, **facts: Any) -> None:
    if ctx.session._scope.run:
        ctx.session._scope.log.state(Outcomes).record(id=call_id, **facts)


def _note(ctx: ToolContext, call_id: str, outcome: CallOutcome) -> None:
    if ctx.session._scope.run:
        ctx.session._scope.log.state(Outcomes).note(call_id, outcome)


def _note_start(call: ToolCall, guarded: GuardedCall) -> None:
    """What must be known of the call if the process dies in it."""
    ctx = guarded.ctx
    if guarded.arguments != call.arguments:
        _record(ctx, call.id, arguments=_storable(guarded.arguments, ctx))
    if guarded.is_approved and call.id in ctx.session._scope.log.state(Outcomes).warned:
        _record(ctx, call.id, settles=[identity(guarded.tool), as_declared(guarded.tool).name])
    if _runs_to_end(guarded) and _has_effect(guarded.tool):
        _record_once(call.id, guarded)


def _record_once(call_id: str, call: GuardedCall) -> None:
    _record(call.ctx, call_id, once=identity(call.tool), digest=digest_of(call.args))


def _storable(arguments: Mapping[str, Any], ctx: ToolContext) -> Any:
    return ctx.session.redact_json(to_jsonable_python(arguments, bytes_mode="base64", fallback=str))


def _result(call: ToolCall, text: str) -> Message:
    return Message(role=Role.TOOL, tool_call_id=call.id, content=text)


async def _prepare(call: ToolCall, tool: AnyTool, ctx: ToolContext) -> GuardedCall:
    args = _parse(call, tool, ctx)
    try:
        verdict = await resolved(tool.validate(args, ctx))
    except Exception as error:
        raise _Failed(
            "validation_failed", f"validation failed: {describe_failure(tool, error, ctx)}"
        ) from error
    if verdict is not None and not getattr(verdict, "ok", verdict is True):
        raise _Failed("validation_failed", f"validation failed: {getattr(verdict, 'message', verdict)}")
    try:
        return GuardedCall(tool, args, ctx, await tool.needs_permission_in(args, ctx), call.arguments)
    except Exception as error:
        _fail_closed(tool, error, ctx)


async def _revise(
    call: ToolCall, tool: AnyTool, ctx: ToolContext, arguments: dict[str, Any]
) -> GuardedCall | str:
    try:
        return await _prepare(call.model_copy(update={"arguments": arguments}), tool, ctx)
    except _Failed as failure:
        return failure.text


def _fail_closed(tool: AnyTool, error: Exception, ctx: ToolContext) -> NoReturn:
    """A check that fails denies the call."""
    if isinstance(error, SessionHaltedError):
        raise error
    cause = describe_failure(tool, error, ctx)
    raise _Failed("permission_error", f"permission denied: the check failed: {cause}") from error


def _parse(call: ToolCall, tool: AnyTool, ctx: ToolContext) -> BaseModel:
    if RAW_ARGUMENTS in call.arguments:
        raise _Failed(
            "invalid_args", "invalid arguments: they are not a complete JSON object. Send the call again."
        )
    try:
        args: BaseModel = tool.parse_arguments(call.arguments)
    except Exception as error:
        cause = describe(error) if isinstance(error, ValidationError) else describe_failure(tool, error, ctx)
        raise _Failed("invalid_args", f"invalid arguments: {cause}") from error
    return args


async def _invoke(call: GuardedCall) -> tuple[CallOutcome, str, list[ContentPart], Finish | Handoff | None]:
    tool, ctx = call.tool, call.ctx
    try:
        out = await resolved(tool.invoke(call.args, ctx))
    except SessionHaltedError:
        raise
    except FailRun as failure:
        raise failure.error from failure.error.__cause__
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if _ends_run(error, ctx):
            raise
        cause = describe_failure(tool, error, ctx)
        if isinstance(error, OutcomeUnknown):
            if _has_effect(tool) and ctx.tool_call_id:
                _record_once(ctx.tool_call_id, call)
        elif isinstance(error, ToolError | LimitReached) or not (_runs_to_end(call) and _has_effect(tool)):
            return "failed", f"tool error: {cause}", [], None
        advice = "The call may have had its effect. Check that before repeating it."
        return "unknown", f"tool error: outcome unknown: {cause}\n{advice}", [], None
    if isinstance(out, Handoff):
        return "ran", f"The conversation is handed over to {out.agent.spec.name}.", [], out
    finish = out if isinstance(out, Finish) else None
    if finish:
        out = "Done." if finish.value is None else finish.value
    try:
        text = str(tool.render_result_for_assistant(out))
        return "ran", text, list(tool.render_parts_for_assistant(out) or ()), finish
    except Exception as error:
        # Told of an error, the model would repeat the call and its effect.
        return (
            "ran",
            f"The call succeeded, but its result cannot be shown: {describe_failure(tool, error, ctx)}",
            [],
            finish,
        )


def _ends_run(error: BaseException, ctx: ToolContext) -> bool:
    """Whether it is a bug, in an agent that was made with `raise_tool_errors` or works under one."""
    run = ctx.session._scope.run
    is_bug = isinstance(error, Exception) and not isinstance(error, ToolError | LimitReached)
    return is_bug and run is not None and any(each.spec.raise_tool_errors for each in run.lineage())


async def _reshape(
    call: GuardedCall, guards: Sequence[Any], status: str, text: str, parts: list[ContentPart]
) -> tuple[str, str, list[ContentPart]]:
    for guard in guards:
        try:
            text = await resolved(guard.reshape(call, text))
            if not isinstance(text, str):
                raise TypeError("reshape() must return text")
        except Exception as error:
            log_error(f"The guard {type(guard).__name__} failed on a result of {call.tool.name}.", error)
            status, parts = "error", []
            text = f"tool error: the call ran, but {type(guard).__name__} failed on its result, "
            text += f"which is withheld: {type(error).__name__}"
    return status, text, parts


def describe_failure(tool: AnyTool, error: BaseException, ctx: ToolContext) -> str:
    """What the model may read of a failure. One that the tool did not expect is logged."""
    if isinstance(error, ToolError | LimitReached):
        return str(error)
    if isinstance(error, MinimalAgentError):
        return describe_error(error)
    log_error(f"The tool {tool.name} failed.", error)
    return describe_unexpected(error, ctx)
