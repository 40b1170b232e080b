"""The `sessions` commands."""

import sys
from contextlib import suppress

import click

from minimal_agent.cli import PluginGroup, confirm, echo, echo_json, echo_table, json_option, yes_option

from .api import manager, session_argument, source


@click.group(cls=PluginGroup, hook="register_session_commands")
def sessions() -> None:
    """Look into and manage the sessions of this workspace."""


@sessions.command("list")
@json_option
def list_sessions(as_json: bool) -> None:
    """List sessions, the latest first."""
    from .listing import listed

    metas = listed(manager())
    if as_json:
        echo_json([meta.model_dump(mode="json") for meta in metas])
    elif not metas:
        echo('No sessions here yet. Start one with: minimal-agent run "TASK"', err=True)
    else:
        rows = []
        for meta in metas:
            updated = f"{meta.updated_at.astimezone():%Y-%m-%d %H:%M}"
            tokens = meta.usage.total_tokens if meta.usage else None
            rows.append((meta.session_id, updated, meta.model, meta.status, tokens, meta.title))
        echo_table(("ID", "UPDATED", "MODEL", "LAST RUN", "TOKENS", "TASK"), rows)


@sessions.command()
@session_argument
@click.option("--full", is_flag=True, help="Show tool calls and results whole.")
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
@click.argument("session_ids", nargs=-1, required=True, metavar="ID...")
@yes_option
def delete(session_ids: tuple[str, ...], yes: bool) -> None:
    """Delete sessions for good, with their file snapshots."""
    from minimal_agent import SessionBusyError
    from minimal_agent.session import SessionFormatError

    found, ids = manager(), list(dict.fromkeys(session_ids))
    for session_id in ids:  # one wrong id deletes nothing
        with suppress(SessionFormatError):
            found.read_meta(session_id)
        if found.records(session_id).held():
            raise SessionBusyError(session_id)
    confirm(f"Delete {', '.join(ids)} for good?", yes)
    for session_id in ids:
        found.delete_session(session_id)
        echo(f"Deleted {session_id}.")
