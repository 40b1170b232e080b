"""The one path of every tool call: parse, validate, guard, run, render."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from attrs import evolve
from pydantic import BaseModel, ValidationError

from ..._model.gates import LimitReached
from ..._plugins.injection import resolved
from ..._values.credentials import scrub_credentials
from ..._values.events import ToolEnded, ToolStarted
from ..._values.messages import RAW_ARGUMENTS, ContentPart, Message, Role, ToolCall
from ..._values.structured import describe
from ...errors import MinimalAgentError, SessionHaltedError, describe_error, log_error, suggestion
from .base import AnyTool, ToolContext, ToolError
from .catalog import hidden
from .guards import GuardedCall
from .permission import refusal


class _Failed(Exception):
    def __init__(self, status: str, text: str) -> None:
        self.status = status
        self.text = scrub_credentials(text)  # a validator or a guard may quote an exception


async def dispatch(
    call: ToolCall,
    tools_by_name: Mapping[str, AnyTool],
    ctx: ToolContext,
    *,
    before_invoke: Callable[[AnyTool], Awaitable[None]] | None = None,
    on_status: Callable[[str], None] | None = None,
) -> tuple[Message, list[ContentPart]]:
    """The result, and any media to show after it. A failure is a result too."""
    scope = ctx.session._scope
    guards = scope.wiring.guards
    ctx = ctx if ctx.tool_call_id == call.id else evolve(ctx, tool_call_id=call.id)
    scope.bus.emit(ToolStarted(call.id, call.name))
    started, status = time.monotonic(), "cancelled"
    try:
        try:
            guarded = await _admit(call, tools_by_name, ctx, guards)
        except _Failed as failure:
            status, text, parts = failure.status, failure.text, list[ContentPart]()
        else:
            if before_invoke:
                await before_invoke(guarded.tool)
            elif scope.run and not guarded.tool.is_read_only:
                await scope.run.before_side_effect()
            status, text, parts = await _invoke(guarded)
            for guard in guards:
                try:
                    text = await resolved(guard.reshape(guarded, text)) if hasattr(guard, "reshape") else text
                    if not isinstance(text, str):
                        raise TypeError("reshape() must return text")
                except Exception as error:
                    log_error(f"The guard {type(guard).__name__} failed on a result of {call.name}.", error)
                    status, parts = "error", []
                    text = f"tool error: the call ran, but {type(guard).__name__} failed on its result, "
                    text += f"which is withheld: {type(error).__name__}"
        if on_status:
            on_status(status)
        return Message(role=Role.TOOL, tool_call_id=call.id, content=text), parts
    finally:
        children = scope.run.spawned.pop(call.id, []) if scope.run else []
        scope.bus.emit(
            ToolEnded(call.id, call.name, status, round((time.monotonic() - started) * 1000), children)
        )


async def _admit(
    call: ToolCall, tools: Mapping[str, AnyTool], ctx: ToolContext, guards: Sequence[Any]
) -> GuardedCall:
    tool = tools.get(call.name)
    if tool is None:
        offered = [name for name, each in tools.items() if not hidden(guards, each)]
        raise _Failed(
            "unknown_tool", f"tool error: unknown tool {call.name!r}. {suggestion(call.name, offered)}"
        )
    if (services := ctx.session._scope.wiring.services).given:
        tool = services.bind(tool)  # a caller of `dispatch` may bring tools that no catalog has bound
    if reason := hidden(guards, tool):
        raise _Failed("denied", f"permission denied: {reason}")
    args = _parse(call, tool)
    try:
        verdict = await resolved(tool.validate(args, ctx))
    except Exception as error:
        raise _Failed("validation_failed", f"validation failed: {_report(tool, error)}") from error
    if verdict is not None and not getattr(verdict, "ok", verdict is True):
        raise _Failed("validation_failed", f"validation failed: {getattr(verdict, 'message', verdict)}")
    try:
        guarded = GuardedCall(tool, args, ctx, bool(await resolved(tool.needs_permission(args))))
        reason = await refusal(guarded, guards) if guards or guarded.needs_permission else None
    except SessionHaltedError:
        raise
    except Exception as error:
        cause = _report(tool, error)
        raise _Failed("permission_error", f"permission denied: the check failed: {cause}") from error
    if reason is not None:
        raise _Failed("denied", f"permission denied: {reason}")
    return guarded


def _parse(call: ToolCall, tool: AnyTool) -> BaseModel:
    if RAW_ARGUMENTS in call.arguments:
        raise _Failed(
            "invalid_args", "invalid arguments: they are not a complete JSON object. Send the call again."
        )
    try:
        # A copy, since the transcript holds the original.
        args: BaseModel = tool.input_schema.model_validate(_copy(call.arguments))
    except Exception as error:
        cause = describe(error) if isinstance(error, ValidationError) else _report(tool, error)
        raise _Failed("invalid_args", f"invalid arguments: {cause}") from error
    return args


async def _invoke(call: GuardedCall) -> tuple[str, str, list[ContentPart]]:
    tool = call.tool
    try:
        out = await resolved(tool.invoke(call.args, call.ctx))
    except SessionHaltedError:
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (
            isinstance(error, asyncio.CancelledError)
            and (task := asyncio.current_task())
            and task.cancelling()
        ):
            raise
        return "error", f"tool error: {_report(tool, error)}", []
    try:
        text = str(tool.render_result_for_assistant(out))
        return "ok", text, list(tool.render_parts_for_assistant(out) or ())
    except Exception as error:
        # Told of an error, the model would repeat the call and its effect.
        return "ok", f"The call succeeded, but its result cannot be shown: {_report(tool, error)}", []


def _report(tool: AnyTool, error: BaseException) -> str:
    """What the model reads of a failure. One that the tool did not expect is logged too."""
    if isinstance(error, ToolError | LimitReached):
        return str(error)
    if not isinstance(error, MinimalAgentError):
        log_error(f"The tool {tool.name} failed.", error)
    return describe_error(error)


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value
