"""`/rewind`: it shows a plan, and applies that very plan on `/rewind yes`."""

from typing import TYPE_CHECKING, Any

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession

    from .api import Rewinder, RewindPlan


USAGE = "[RUN|undo] [files|conversation]"
MAX_LISTED = 50


async def _rewind(live: "LiveSession", rest: str) -> str:
    from .api import Rewinder
    from .pending import PendingPlans

    rewinder = Rewinder(live.agent.session_manager, live)
    pending = PendingPlans(live.session.view.state_dir, live.session_id, "chat")
    shown = await pending.get()
    await pending.clear()
    await live.session.flush()
    match rest.lower().split():
        case []:
            return _runs(live)
        case ["yes"]:
            if not shown:
                raise ConfigError("No plan is waiting. Make one: /rewind RUN")
            plan = await rewinder.plan(**shown.target)
            if plan.id != shown.plan_id:
                raise ConfigError(
                    "Nothing was changed: the session has moved on, or other files differ than were listed. "
                    "Make a new plan: /rewind RUN"
                )
            await rewinder.apply(plan)
            return "Done. `/rewind undo` takes it back."
        case ["no"]:
            return "Nothing was changed."
        case [target, *only] if only in ([], ["files"], ["conversation"]) and (
            target == "undo" or (target.isdecimal() and len(target) < 10)
        ):
            arguments = await _arguments(rewinder, target, only)
            plan = await rewinder.plan(**arguments)
            if not plan.is_empty:
                await pending.put(arguments, plan.id)
            return _describe(plan, live.busy)
    raise ConfigError(f"Use: /rewind {USAGE}")


async def _arguments(rewinder: "Rewinder", target: str, only: list[str]) -> dict[str, Any]:
    parts = {"files": only != ["conversation"], "conversation": only != ["files"]}
    if target != "undo":
        return {"to_run": int(target), **parts}
    if not (branches := await rewinder.branches()):
        raise ConfigError("This session was never rewound.")
    return {"branch": branches[-1].number, **parts}


def _runs(live: "LiveSession") -> str:
    from minimal_agent.session import past_runs

    runs = [run for run in past_runs(live.session.history) if run.live][-MAX_LISTED:]
    if not runs:
        return "There is no run to go back to."
    lines = [f"- `{run.number}` {markdown_text(run.prompt, 70) or '(no message)'}" for run in runs]
    return "\n".join([*lines, "", "`/rewind RUN` shows what going back to just before it would change."])


def _describe(plan: "RewindPlan", busy: bool) -> str:
    lines = [plan.conversation]
    for verb, path, remark in plan.rows():
        lines.append(
            f"{verb} {markdown_code(path)}" + (f" ({markdown_text(remark, 1000)})" if remark else "")
        )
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


COMMANDS = [
    SlashCommand("rewind", "Go back, files included. It asks first.", _rewind, USAGE, for_owners=True)
]
