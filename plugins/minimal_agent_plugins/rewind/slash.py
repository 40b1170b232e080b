"""`/rewind`: it shows a plan, and applies that very plan on `/rewind yes`. Also `/undo` and `/diff`."""

import shlex
from typing import TYPE_CHECKING, Any

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession
    from minimal_agent.session import PastRun

    from .api import Rewinder, RewindPlan


USAGE = "[RUN|undo] [files [PATH...]|conversation]"
MAX_LISTED = 50


async def _rewind(live: "LiveSession", rest: str, command: str = "rewind") -> str:
    from .api import Rewinder
    from .pending import PendingPlans

    rewinder = Rewinder(live.agent.session_manager, live)
    pending = PendingPlans(live.session.view.state_dir, live.session_id, "chat")
    shown = await pending.get()
    await pending.clear()
    await live.session.flush()
    again = "/undo" if command == "undo" else "/rewind RUN"
    words = _words(rest)
    paths = [path.removeprefix("@") for path in words[2:]]
    match [word.lower() for word in words[:2]]:
        case []:
            return _runs(live)
        case ["yes"]:
            if not shown:
                raise ConfigError(f"No plan is waiting. Make one: {again}")
            plan = await rewinder.plan(**shown.target)
            if plan.id != shown.plan_id:
                raise ConfigError(
                    "Nothing was changed: the session has moved on, or other files differ than were listed. "
                    f"Make a new plan: {again}"
                )
            await rewinder.apply(plan)
            return "Done. `/rewind undo` takes it back."
        case ["no"]:
            return "Nothing was changed."
        case [target, *only] if (only == ["files"] or (only in ([], ["conversation"]) and not paths)) and (
            target == "undo" or (target.isdecimal() and len(target) < 10)
        ):
            arguments = await _arguments(rewinder, target, only)
            if paths:
                arguments["paths"] = paths
            plan = await rewinder.plan(**arguments)
            if not plan.is_empty:
                await pending.put(arguments, plan.id)
            return _describe(plan, live.busy, command)
    raise ConfigError(f"Use: /rewind {USAGE}")


async def _undo(live: "LiveSession", rest: str) -> str:
    if rest.lower() in ("yes", "no"):
        return await _rewind(live, rest, "undo")
    words = _words(rest)
    if words and words[0].lower() not in ("files", "conversation"):
        rest = f"files {rest}"
    if not (turn := await _last_turn(live)):
        return "There is no turn to undo."
    plan = await _rewind(live, f"{turn.number} {rest}", "undo")
    return f"The last turn: {_preview(turn)}\n\n{plan}"


async def _diff(live: "LiveSession", rest: str) -> str:
    from .api import Rewinder

    first, _, more = rest.partition(" ")
    of_turn = first.lower() == "turn"
    path = (more if of_turn else rest).strip().removeprefix("@")
    turn = await _last_turn(live)
    rewinder = Rewinder(live.agent.session_manager, live)
    changes = await rewinder.diff(since_run=turn.number if turn and of_turn else None, path=path)
    since = f"since {'the last turn' if of_turn else 'this session'} began"
    if changes:
        return f"**Changed {since}**\n\n{changes}"
    return f"Nothing{f' in {markdown_code(path)}' if path else ''} has changed {since}."


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise ConfigError(f"{error}. Quote a path as you would in a shell.") from None


async def _last_turn(live: "LiveSession") -> "PastRun | None":
    """A run with no message, such as a compaction or one that resumed, is no turn of its own."""
    from minimal_agent.session import past_runs

    await live.session.flush()
    return next((run for run in reversed(past_runs(live.session.history)) if run.live and run.prompt), None)


async def _arguments(rewinder: "Rewinder", target: str, only: list[str]) -> dict[str, Any]:
    parts = {"files": only != ["conversation"], "conversation": only != ["files"]}
    if target != "undo":
        return {"to_run": int(target), **parts}
    if not (branches := await rewinder.branches()):
        raise ConfigError("This session was never rewound.")
    return {"branch": branches[-1].number, **parts}


def _preview(run: "PastRun") -> str:
    """What was typed, without the files that a chat's `@file` added."""
    return markdown_text(run.prompt.partition("[The user attached ")[0].strip() or run.prompt, 70)


def _runs(live: "LiveSession") -> str:
    from minimal_agent.session import past_runs

    runs = [run for run in past_runs(live.session.history) if run.live][-MAX_LISTED:]
    if not runs:
        return "There is no run to go back to."
    lines = [f"- `{run.number}` {_preview(run) or '(no message)'}" for run in runs]
    return "\n".join([*lines, "", "`/rewind RUN` shows what going back to just before it would change."])


def _describe(plan: "RewindPlan", busy: bool, command: str) -> str:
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
            "There is nothing to change." if plan.is_empty else f"Confirm with `/{command} yes`.",
        ]
    )


COMMANDS = [
    SlashCommand("rewind", "Go back, files included. It asks first.", _rewind, USAGE, for_owners=True),
    SlashCommand(
        "undo",
        "Take back the last turn, files included. It asks first.",
        _undo,
        "[files|conversation|PATH...]",
        for_owners=True,
    ),
    SlashCommand(
        "diff", "Show how the files changed in this session, or its last turn.", _diff, "[turn] [PATH]"
    ),
]
