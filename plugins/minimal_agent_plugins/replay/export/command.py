"""`minimal-agent sessions export`."""

from pathlib import Path

import click

from minimal_agent.cli import echo
from minimal_agent_plugins.commands.sessions.api import session_argument, source

_BY_SUFFIX = {".json": "atif", ".md": "markdown", ".jsonl": "jsonl"}


@click.command("export")
@session_argument
@click.option(
    "--format",
    type=click.Choice(list(_BY_SUFFIX.values())),
    help="By default, what the file's suffix says (.json, .md, .jsonl), or else markdown.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write this file, with any images in a folder beside it, instead of printing.",
)
@click.option("--no-redact", is_flag=True, help="Keep the exact text, secrets included.")
def export_command(session_id: str, format: str | None, output: Path | None, no_redact: bool) -> None:
    """Write a session as ATIF, Markdown or chat-format JSONL."""
    from .api import export_session, save_export

    format = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "markdown")
    if output and output != Path("-"):
        export = save_export(source(session_id), format, output, redact=not no_redact)
        echo(f"Wrote {output}{f' and {len(export.files)} media file(s)' if export.files else ''}.", err=True)
    else:
        export = export_session(source(session_id), format, redact=not no_redact)
        click.echo(export.text.encode(), nl=False)
    if export.redactions:
        echo(f"Redacted {export.redactions} secret(s). --no-redact keeps the exact text.", err=True)
    for warning in export.warnings:
        echo(f"Warning: {warning}", err=True, fg="yellow")
