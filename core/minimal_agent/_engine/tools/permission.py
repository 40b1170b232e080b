"""Deciding whether a call may run."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ..._plugins.injection import resolved
from ...errors import describe_error, log_error
from ..session.questions import Question
from .base import PermissionCallback
from .guards import Ask, Deny, GuardedCall, Verdict

Revise = Callable[[dict[str, Any]], Awaitable[GuardedCall | str]]
"""Gives the same call with other arguments, or what is wrong with them."""


async def permit(call: GuardedCall, guards: Sequence[Any], revise: Revise) -> GuardedCall | str:
    """The call to run, or why none may."""
    reason = await refusal(call, guards)
    return call if reason is None else reason


async def refusal(call: GuardedCall, guards: Sequence[Any]) -> str | None:
    """Why the call may not run, or None. Deny beats ask beats allow."""
    verdicts = [await _verdict(guard, call) for guard in guards if hasattr(guard, "check")]
    if not (any(verdicts) or call.needs_permission):
        return None
    if denied := next((verdict for verdict in verdicts if isinstance(verdict, Deny)), None):
        return denied.reason
    asks = [verdict for verdict in verdicts if isinstance(verdict, Ask)]
    if any(verdicts) and not asks:
        return None
    return await _ask(call, asks)


async def _verdict(guard: Any, call: GuardedCall) -> Verdict | None:
    try:
        verdict = await resolved(guard.check(call))
    except Exception as error:
        log_error(f"The guard {type(guard).__name__} failed on a call of {call.tool.name}.", error)
        return Deny(f"the guard {type(guard).__name__} failed: {describe_error(error)}")
    if verdict is None or isinstance(verdict, Verdict):
        return verdict
    return Deny(f"the guard {type(guard).__name__} returned {verdict!r}, not Allow, Ask, Deny or None")


def _agrees(answer: object) -> bool:
    """A callback may hand back what the person typed, and "no" is true to Python."""
    return answer.strip().lower() in ("y", "yes") if isinstance(answer, str) else bool(answer)


async def _ask(call: GuardedCall, asks: list[Ask]) -> str | None:
    name, scope = call.tool.name, call.ctx.session._scope
    reasons = dict.fromkeys(ask.reason for ask in asks if ask.reason)
    text = "\n".join([call.tool.permission_description(call.args), *reasons])
    # A sub-agent needs the consent of every callback above it too.
    inherited = [each.run.options.permission_callback for each in scope.lineage() if each.run]
    callbacks: list[PermissionCallback] = []
    for callback in (call.ctx.permission_callback, *inherited):
        if callback and callback not in callbacks:
            callbacks.append(callback)
    for callback in callbacks:
        with scope.questions.waiting():
            if not _agrees(await resolved(callback(name, text))):
                return f"the user refused this {name} call."
    *_, top = scope.lineage()
    decided = top.run.options.permission_callback if top.run else callbacks
    if decided or (asks and all(ask.granted for ask in asks)) or (callbacks and not scope.questions.attached):
        return None
    if not scope.questions.attached:
        lifts = next((ask.lifted_by for ask in asks if ask.lifted_by), "Pass a permission_callback.")
        return f"{name} needs permission, and nobody is attached to give it. {' '.join([*reasons, lifts])}"
    lasting = [
        choice
        for choice in ("session", "always")
        if asks and all(ask.remember and choice in ask.lasting for ask in asks)
    ]
    if lasting:
        text = "\n".join([text, *dict.fromkeys(ask.covers for ask in asks if ask.covers)])
    answer = await scope.questions.ask(
        Question(text, ("yes", *lasting, "no"), "permission", tool=name, tool_call_id=call.ctx.tool_call_id)
    )
    if answer.text is None:
        return f"{name} needs permission: {answer.reason}."
    if answer.text == "no":
        return f"the user refused this {name} call."
    for ask in asks:
        if ask.remember and answer.text in lasting:
            await resolved(ask.remember(answer.text))
    return None
