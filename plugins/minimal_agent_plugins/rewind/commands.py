"""`sessions changes`, `rewind`, `checkout`, `branches` and `fork`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from minimal_agent import ConfigError
from minimal_agent.cli import confirm, echo, echo_json, echo_table, json_option, one_line, yes_option
from minimal_agent_plugins.commands.sessions.api import follow_workspace, manager, session_argument

if TYPE_CHECKING:
    from .api import Rewinder, RewindPlan


def _rewind_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        yes_option,
        click.option("--dry-run", is_flag=True, help="Only list what would change."),
        click.option(
            "--path",
            "paths",
            multiple=True,
            metavar="PATH",
            help="Only this file or folder, and not the conversation. It can be repeated.",
        ),
        click.option("--conversation-only", is_flag=True, help="Leave the files."),
        click.option("--files-only", is_flag=True, help="Leave the conversation."),
    ):
        command = option(command)
    return command


@click.command()
@session_argument
@click.argument("path", default="")
@click.option("--since-run", type=click.IntRange(min=1), metavar="N", help="Since just before this run.")
def changes(session_id: str, path: str, since_run: int | None) -> None:
    """Show how the files have changed since a session began."""
    import asyncio

    follow_workspace(session_id)
    _check_here(session_id, "Run this there.")
    found = asyncio.run(_rewinder(session_id).diff(since_run=since_run, path=path, markdown=False))
    if not found:
        echo("No change was found.", err=True)
        return
    for line in found.split("\n"):
        echo(line, fg={"+": "green", "-": "red"}.get(line[:1]))


@click.command()
@session_argument
@click.option("--to-run", type=int, required=True, metavar="N", help="Go back to just before this run.")
@_rewind_options
def rewind(session_id: str, **options: Any) -> None:
    """Rewind a conversation and its files. It can be undone."""
    _plan_and_apply(session_id, **options)


@click.command()
@session_argument
@click.argument("branch", type=int)
@_rewind_options
def checkout(session_id: str, **options: Any) -> None:
    """Return to a branch, which undoes the rewind that left it."""
    _plan_and_apply(session_id, **options)


@click.command()
@session_argument
@json_option
def branches(session_id: str, as_json: bool) -> None:
    """List what each rewind left behind."""
    import asyncio

    found = asyncio.run(_rewinder(session_id).branches())
    if as_json:
        fields = ("number", "left_by", "interrupted", "files", "paths", "messages", "last")
        echo_json([{name: getattr(each, name) for name in fields} for each in found])
    elif not found:
        echo("This session was never rewound.", err=True)
    else:
        rows = [
            (
                b.number,
                b.left_by + " (interrupted)" * b.interrupted,
                b.messages if b.tip else "files only",
                one_line(b.last, 60),
            )
            for b in found
        ]
        echo_table(("BRANCH", "LEFT BY", "MESSAGES", "LAST"), rows)


@click.command()
@session_argument
@click.option("--to-run", type=int, metavar="N", help="Copy only what came before this run.")
def fork(session_id: str, to_run: int | None) -> None:
    """Copy a session, and print the new id."""
    import asyncio

    echo(asyncio.run(_rewinder(session_id).fork(to_run=to_run)))


def _rewinder(session_id: str) -> "Rewinder":
    from minimal_agent.config import Config

    from .api import RewindConfig, Rewinder

    limits = Config.load().table("rewind", RewindConfig)
    return Rewinder(manager(), session_id, limits if limits.model_fields_set else None)


def _check_here(session_id: str, advice: str) -> None:
    root = manager().read_meta(session_id).workspace_root
    if root and not Path(root).is_relative_to(Path.cwd()):
        raise ConfigError(f"Session {session_id} worked in {root}, which is not here. {advice}")


def _plan_and_apply(
    session_id: str,
    files_only: bool,
    conversation_only: bool,
    paths: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    **to: int,
) -> None:
    import asyncio

    from .api import PlanChangedError
    from .pending import PendingPlans

    if files_only and conversation_only:
        raise click.UsageError("Give --files-only or --conversation-only, or neither for both.")
    follow_workspace(session_id)
    rewinder = _rewinder(session_id)
    view = manager().open_session(session_id).view
    if not conversation_only:
        _check_here(session_id, "Pass --conversation-only, or rewind it there.")
    target: dict[str, Any] = {"files": not conversation_only, "conversation": not files_only, **to}
    if paths:
        target["paths"] = list(paths)
    pending = PendingPlans(view.state_dir, session_id, "cli")
    listed_before = asyncio.run(pending.id_for(target))
    plan = asyncio.run(rewinder.plan(**target))
    _show(plan)
    if plan.is_empty:
        echo("There is nothing to change.")
        return
    asyncio.run(pending.put(target, plan.id))
    if dry_run:
        return
    confirm(f"Go ahead with the {plan.title}?", yes)
    # --yes agrees to what an earlier call listed. An answer agrees to this list, however long it took.
    current = plan if yes else asyncio.run(rewinder.plan(**target))
    if current.id != plan.id or (yes and listed_before not in (None, plan.id)):
        raise PlanChangedError
    left = asyncio.run(rewinder.apply(plan))
    asyncio.run(pending.clear())
    echo(f"Done. To undo it: minimal-agent sessions checkout {session_id} {left.number}")


def _show(plan: "RewindPlan") -> None:
    echo(plan.conversation)
    for verb, path, remark in plan.rows():
        line = f"  {verb:8}{path}" + (f" ({remark})" if remark else "")
        echo(line.replace("\n", "\\n"), fg="yellow" if verb in ("leave", "missing") else None)
    for note in plan.notes:
        echo(note, fg="yellow")
