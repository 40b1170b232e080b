"""`/rewind`: it shows a plan, and applies that very plan on `/rewind yes`."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession

    from .api import Plan, Rewinder


USAGE = "[RUN|undo] [files|conversation]"
MAX_LISTED = 50
_shown: "WeakKeyDictionary[LiveSession, tuple[Plan, tuple[int, int]]]" = WeakKeyDictionary()


async def _rewind(live: "LiveSession", rest: str) -> str:
    from .api import Rewinder

    rewinder, shown = Rewinder(live.agent.session_manager, live), _shown.pop(live, None)
    await live.session.scope.flush()
    match rest.lower().split():
        case []:
            return _runs(live)
        case ["yes"]:
            if not shown or shown[1] != _stage(live):
                raise ConfigError("No plan is waiting, or the session has moved on. Make one: /rewind RUN")
            await rewinder.apply(shown[0])
            return "Done. `/rewind undo` takes it back."
        case ["no"]:
            return "Nothing was changed."
        case [target, *only] if only in ([], ["files"], ["conversation"]) and (
            target == "undo" or (target.isdecimal() and len(target) < 10)
        ):
            plan = await _plan(rewinder, target, only)
            if not plan.is_empty:
                _shown[live] = plan, _stage(live)
            return _describe(plan, live.busy)
    raise ConfigError(f"Use: /rewind {USAGE}")


def _stage(live: "LiveSession") -> tuple[int, int]:
    return len(live.session.history.runs()), len(live.session.history.branches())


async def _plan(rewinder: "Rewinder", target: str, only: list[str]) -> "Plan":
    files, conversation = only != ["conversation"], only != ["files"]
    if target != "undo":
        return await rewinder.plan(to_run=int(target), files=files, conversation=conversation)
    if not (branches := await rewinder.branches()):
        raise ConfigError("This session was never rewound.")
    return await rewinder.plan(branch=branches[-1].number, files=files, conversation=conversation)


def _runs(live: "LiveSession") -> str:
    runs = [run for run in live.session.history.runs() if run.live][-MAX_LISTED:]
    if not runs:
        return "There is no run to go back to."
    lines = [f"- `{run.number}` {markdown_text(run.prompt, 70) or '(no message)'}" for run in runs]
    return "\n".join([*lines, "", "`/rewind RUN` shows what going back to just before it would change."])


def _describe(plan: "Plan", busy: bool) -> str:
    lines = [plan.conversation]
    lines += [f"{each.action} {markdown_code(each.path + '/' * each.folder)}" for each in plan.changes]
    lines += [f"leave {markdown_code(each.path)} ({markdown_text(each.reason)})" for each in plan.untouched]
    if busy:
        lines.append("The running turn will be cancelled.")
    return "\n\n".join(
        [
            f"**The {plan.title}**",
            "\n".join(f"- {line}" for line in lines),
            *(markdown_text(note, 1000) for note in plan.notes),
            "There is nothing to change." if plan.is_empty else "Confirm with `/rewind yes`.",
        ]
    )


COMMANDS = [SlashCommand("rewind", "Go back, files included. It asks first.", _rewind, USAGE)]
