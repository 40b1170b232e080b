"""The `sessions` commands."""

import sys
from contextlib import suppress

import click

from minimal_agent.cli import PluginGroup, confirm, echo, echo_json, echo_table, json_option, yes_option
from minimal_agent_plugins._shared.cli.stores import say_where_else

from .api import manager, session_argument, source


@click.group(cls=PluginGroup, hook="register_session_commands")
def sessions() -> None:
    """Look into and manage the sessions of this workspace."""


@sessions.command("list")
@click.option("--owner", metavar="NAME", help="Only this owner's.")
@click.option("--all", "with_evals", is_flag=True, help="Also the sessions of evals.")
@json_option
def list_sessions(owner: str | None, with_evals: bool, as_json: bool) -> None:
    """List sessions, the latest first."""
    from .listing import listed

    found = manager()
    every = [meta for meta in found.list_sessions() if owner in (None, meta.owner)]
    metas = listed(found, [meta for meta in every if with_evals or meta.asked_by != "eval"])
    if as_json:
        echo_json([meta.model_dump(mode="json") for meta in metas])
    elif not every:
        echo('No sessions here yet. Start one with: minimal-agent run "TASK"', err=True)
    elif metas:
        rows, owned = [], any(meta.owner for meta in metas)
        for meta in metas:
            updated = f"{meta.updated_at.astimezone():%Y-%m-%d %H:%M}"
            tokens = meta.usage.total_tokens if meta.usage else None
            whose = [meta.owner] if owned else []
            rows.append((meta.session_id, *whose, updated, meta.model, meta.status, tokens, meta.title))
        echo_table(
            ("ID", *(["OWNER"] if owned else []), "UPDATED", "MODEL", "LAST RUN", "TOKENS", "TASK"), rows
        )
    if left_out := len(every) - len(metas):
        echo(f"{left_out} session(s) of evals are left out. Use --all.", err=True)
    say_where_else()


@sessions.command()
@session_argument
@click.option("--full", is_flag=True, help="Show tool calls, results and attached files whole.")
@json_option
def show(session_id: str, full: bool, as_json: bool) -> None:
    """Show a session's timeline, with tokens and latency."""
    from .timeline import Timeline, as_data

    meta, records = manager().read_meta(session_id), source(session_id)
    if as_json:
        messages = [message.model_dump() for message in manager().read_messages(session_id)]
        echo_json(meta.model_dump(mode="json") | {"messages": messages, "runs": as_data(records)})
    else:
        Timeline(full).session(meta, records)


@sessions.command()
@session_argument
@json_option
def verify(session_id: str, as_json: bool) -> None:
    """Check every call of a session and its sub-agents. Exits 1 on a difference."""
    from minimal_agent.audit import verify_session

    report = verify_session(source(session_id))
    if as_json:
        echo_json(
            {"ok": report.ok, "verified": report.verified, "problems": report.problems, "notes": report.notes}
        )
    else:
        for line in (*report.notes, *report.problems):
            echo(line, fg="red" if line in report.problems else None)
        echo(f"{report.verified} of {report.calls} calls verified, in {report.scopes} agent(s).")
    sys.exit(not report.ok)


@sessions.command()
@session_argument
@click.argument("calls", nargs=-1, metavar="[CALL] [OTHER_ID] [CALL]")
@click.option("--messages", is_flag=True, help="Compare the conversations too.")
def diff(session_id: str, calls: tuple[str, ...], messages: bool) -> None:
    """Compare two calls' prompts and tools. Exits 1 if they differ.

    Name two calls of one session, or two sessions. A session with no call stands for its last one.

    To see how a session changed the files, use `sessions changes`.
    """
    from minimal_agent.audit import diff_calls

    from .picking import pick_two

    first, second = pick_two(source, [session_id, *calls])
    lines = diff_calls(first, second, messages=messages)
    for line in lines:
        echo(line, fg={"+": "green", "-": "red"}.get(line[:1]))
    if not lines:
        also = ", and the same messages" if messages else ""
        echo(f"The calls have the same model, prompt and tools{also}.")
    sys.exit(bool(lines))


@sessions.command()
@click.argument("session_ids", nargs=-1, metavar="[ID]...")
@click.option("--owner", metavar="NAME", help="Who gets them: what the app's auth returns for that user.")
@click.option("--no-owner", is_flag=True, help="Put them back in the shared space.")
@click.option("--all", "all_shared", is_flag=True, help="Every session that has no owner.")
@click.option(
    "--sessions-dir",
    type=click.Path(exists=True, file_okay=False),
    help="Where a program keeps them, if not in this workspace.",
)
@yes_option
def assign(
    session_ids: tuple[str, ...],
    owner: str | None,
    no_owner: bool,
    all_shared: bool,
    sessions_dir: str | None,
    yes: bool,
) -> None:
    """Give stored sessions to an owner."""
    from minimal_agent import SessionBusyError, SessionManager
    from minimal_agent.session import owner_name

    if (owner is not None) == no_owner:
        raise click.UsageError("Give either --owner NAME or --no-owner.")
    if bool(session_ids) == all_shared:
        raise click.UsageError("Give either the sessions' ids or --all.")
    found, owner = manager(), owner_name(owner)
    if sessions_dir:
        found = SessionManager(base_dir=sessions_dir, store=found.store)
    # One wrong id changes nothing.
    metas = found.list_sessions(owner=None) if all_shared else list(map(found.read_meta, session_ids))
    moving = {meta.session_id: meta for meta in metas if meta.owner != owner}
    for session_id in moving:
        if found.records(session_id).held():
            raise SessionBusyError(session_id)
    to = owner or "the shared space"
    if taken := sum(meta.owner is not None for meta in moving.values()):
        confirm(f"Take {taken} session(s) from their present owners, and give them to {to}?", yes)
    for meta in metas:  # also those that are the owner's already, which puts a copied one on its list
        found.assign(meta.session_id, owner)
    echo(f"Gave {len(moving)} session(s) in {found.base_dir} to {to}.")


@sessions.command()
@click.argument("session_ids", nargs=-1, required=True, metavar="ID...")
@yes_option
def delete(session_ids: tuple[str, ...], yes: bool) -> None:
    """Delete sessions for good, with their file snapshots."""
    from minimal_agent import SessionBusyError
    from minimal_agent.session import SessionFormatError, SessionNotFoundError

    found, ids = manager(), list(dict.fromkeys(session_ids))
    for session_id in ids:  # one wrong id deletes nothing
        with suppress(SessionFormatError):
            found.read_meta(session_id)
        if found.records(session_id).held():
            raise SessionBusyError(session_id)
    confirm(f"Delete {', '.join(ids)} for good?", yes)
    for session_id in ids:
        with suppress(SessionNotFoundError):  # it went with the session that asked for it
            found.delete_session(session_id)
        echo(f"Deleted {session_id}.")
