"""Deciding whether a call may run."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from attrs import evolve
from pydantic_core import to_jsonable_python

from ..._plugins.injection import resolved
from ...errors import log_error, suggestion
from ..session.question import Question
from ..session.questions import looking_ahead
from .base import PermissionCallback, describe_unexpected
from .guards import Ask, Deny, GuardedCall, Verdict
from .origin import as_declared, identity
from .outcomes import Outcomes

_IN_DOUBT = Ask("An earlier call of this tool has an unknown outcome, so this one may do the same twice.")
Revise = Callable[[dict[str, Any]], Awaitable[GuardedCall | str]]
"""Gives the same call with other arguments, or what is wrong with them."""


async def permit(
    call: GuardedCall, guards: Sequence[Any], revise: Revise | None, seen: Sequence[Sequence[str]] = ()
) -> GuardedCall | str:
    """The call to run, or why none may. Deny beats ask beats allow.

    `seen` has the guards' reasons at each question where the person changed this call.
    """
    verdicts = [await _verdict(guard, call) for guard in guards if hasattr(guard, "check")]
    if (declared := as_declared(call.tool)) is not call.tool:
        verdicts += await _objections_to(evolve(call, tool=declared), guards)
    outcomes = call.ctx.session._scope.log.state(Outcomes)
    call_id = call.ctx.tool_call_id
    if outcomes.is_in_doubt(call.tool, call_id, call.args):
        verdicts.append(_IN_DOUBT)
        if call_id and call_id not in outcomes.warned and call.ctx.session._scope.run:
            outcomes.record(id=call_id, warned=True)
    # A "no" or a change holds even if the call would now be let through, as after "always" to another.
    objected = call.ctx.session.questions.objections(call.ctx.tool_call_id, call.tool.name) > len(seen)
    if not (any(verdicts) or call.needs_permission or objected):
        return call
    if denied := next((verdict for verdict in verdicts if isinstance(verdict, Deny)), None):
        return call.note + denied.reason
    asks = [verdict for verdict in verdicts if isinstance(verdict, Ask)]
    if any(verdicts) and not (asks or objected):
        return call
    reasons = list(dict.fromkeys(ask.reason for ask in asks if ask.reason))
    text = "\n".join([await call.tool.permission_description_in(call.args, call.ctx), *reasons])
    callbacks = _callbacks(call)
    needs_nobody = all(ask.waived or ask.granted for ask in asks) and not (callbacks or objected)
    if needs_nobody and any(ask.waived and not ask.granted for ask in asks):
        return _read_only(call)
    decision = await _without_asking(call, asks, callbacks, reasons, text)
    if isinstance(decision, str):
        return call.note + decision
    call = evolve(call, is_approved=True)  # from here on it is that, or refused
    if any(ask.read_only for ask in asks):
        call = _read_only(call)
    has_nothing_new = bool(seen) and set(reasons) <= set(seen[-1])
    if (decision or has_nothing_new) and not objected:
        return call
    answered = await _ask(call, asks, text, revise)
    if isinstance(answered, str) or answered.args is call.args:
        return answered
    return await permit(answered, guards, revise, [*seen, reasons])


async def refusal(call: GuardedCall, guards: Sequence[Any]) -> str | None:
    """Why the call may not run, or None. Deny beats ask beats allow."""
    permitted = await permit(call, guards, None)
    if isinstance(permitted, str):
        return permitted
    return f"{call.tool.name} may only run read-only." if permitted.ctx.read_only else None


async def _objections_to(call: GuardedCall, guards: Sequence[Any]) -> list[Verdict]:
    """So that a new name takes no tool past a guard that knows it by the old one."""
    by_name = [
        each for each in guards if hasattr(each, "check") and not getattr(each, "knows_origins", False)
    ]
    verdicts = [await _verdict(guard, call) for guard in by_name]
    return [each for each in verdicts if isinstance(each, Ask | Deny)]


async def _verdict(guard: Any, call: GuardedCall) -> Verdict | None:
    try:
        verdict = await resolved(guard.check(call))
    except Exception as error:
        log_error(f"The guard {type(guard).__name__} failed on a call of {call.tool.name}.", error)
        return Deny(f"the guard {type(guard).__name__} failed: {describe_unexpected(error, call.ctx)}")
    if verdict is None or isinstance(verdict, Verdict):
        return verdict
    return Deny(f"the guard {type(guard).__name__} returned {verdict!r}, not Allow, Ask, Deny or None")


def _agrees(answer: object) -> bool:
    """A callback may hand back what the person typed, and "no" is true to Python."""
    return answer.strip().lower() in ("y", "yes") if isinstance(answer, str) else bool(answer)


def _read_only(call: GuardedCall) -> GuardedCall:
    return evolve(call, ctx=evolve(call.ctx, read_only=True))


def _callbacks(call: GuardedCall) -> list[PermissionCallback]:
    """A sub-agent needs the consent of every callback above it too."""
    scope = call.ctx.session._scope
    inherited = [each.run.options.permission_callback for each in scope.lineage() if each.run]
    callbacks: list[PermissionCallback] = []
    for callback in (call.ctx.permission_callback, *inherited):
        if callback and callback not in callbacks:
            callbacks.append(callback)
    return callbacks


async def _without_asking(
    call: GuardedCall, asks: list[Ask], callbacks: list[PermissionCallback], reasons: list[str], text: str
) -> bool | str:
    """Why the call is refused, or whether the program's callbacks or an earlier grant allow it."""
    name, scope = call.tool.name, call.ctx.session._scope
    if callbacks and looking_ahead.get():
        return "its callbacks are asked when its turn comes."
    for callback in callbacks:
        with scope.questions.waiting():
            if not _agrees(await resolved(callback(name, text))):
                return f"the user refused this {name} call."
    *_, top = scope.lineage()
    decided = top.run.options.permission_callback if top.run else callbacks
    if decided or (asks and all(ask.granted for ask in asks)) or (callbacks and not scope.questions.attached):
        return True
    if not scope.questions.attached:
        lifts = next((ask.lifted_by for ask in asks if ask.lifted_by), "Pass a permission_callback.")
        return f"{name} needs permission, and nobody is attached to give it. {' '.join([*reasons, lifts])}"
    return False


async def _ask(call: GuardedCall, asks: list[Ask], text: str, revise: Revise | None) -> GuardedCall | str:
    """The call as the person approved it, or why they did not."""
    name, session, changed = call.tool.name, call.ctx.session, call
    lasting = [
        choice
        for choice in ("session", "always")
        if asks and all(ask.remember and choice in ask.lasting for ask in asks)
    ]
    if session.questions.turn_is_deferred:
        lasting = []  # whoever approves one call from afar does not see the calls that a grant would let by
    if lasting:
        text = "\n".join([text, *dict.fromkeys(ask.covers for ask in asks if ask.covers)])

    async def check(changes: Mapping[str, Any]) -> str:
        nonlocal changed
        assert revise is not None
        revised = _unknown_name(call, changes) or await revise({**call.arguments, **changes})
        if isinstance(revised, str):
            return revised
        changed = revised
        return ""

    shown = session.redact_json(to_jsonable_python(call.arguments, fallback=str)) if revise else None
    question = Question(
        text,
        ("yes", *lasting, "no"),
        "permission",
        tool=name,
        tool_call_id=call.ctx.tool_call_id,
        key=None if identity(call.tool) == name else identity(call.tool),
        arguments=shown,
        labels={choice: ask.labels[choice] for ask in asks for choice in lasting if choice in ask.labels},
    )
    answer = await session.questions.ask(question, check)
    who = answer.who.capitalize()
    said = f" {who} said: {answer.comment}" if answer.comment else ""
    if answer.text is None:
        return f"{call.note}{name} needs permission: {answer.reason}.{said}"
    if answer.text == "no":
        return f"{call.note}{answer.who} refused this {name} call.{said}"
    if changed is not call:
        arguments = json.dumps(changed.arguments, ensure_ascii=False, default=str)
        note = f"[{who} changed this call's arguments to {arguments}.{said}]\n"
        return evolve(changed, note=note, is_approved=True)
    for ask in asks:
        if ask.remember and answer.text in lasting and not looking_ahead.get():
            await resolved(ask.remember(answer.text))
    return evolve(call, note=f"{call.note}[{who} approved this call.{said}]\n") if said else call


def _unknown_name(call: GuardedCall, changes: Mapping[str, Any]) -> str | None:
    """A tool may ignore a misspelt name, and would then run with the value that was to be replaced."""
    schema = call.tool.as_llm_tool().parameters
    known = schema.get("properties", {})
    for name in changes:
        if known and name not in known and not schema.get("additionalProperties"):
            return f"invalid arguments: {call.tool.name} takes no {name!r}. {suggestion(name, known)}"
    return None
