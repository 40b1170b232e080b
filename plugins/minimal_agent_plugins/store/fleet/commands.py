"""`minimal-agent fleet`, and `minimal-agent sessions copy`."""

import sys

import click

from minimal_agent.cli import echo


@click.group()
def fleet() -> None:
    """Run agents on PostgreSQL and Temporal."""


@fleet.command()
@click.option(
    "--workers", type=click.IntRange(0, 64), default=2, show_default=True, help="How many to start."
)
@click.option(
    "--port", type=click.IntRange(1, 65535), default=8000, show_default=True, help="The web chat's."
)
def dev(workers: int, port: int) -> None:
    """Run both servers, workers and the web chat on this machine, until Ctrl-C."""
    from .rehearsal import run_fleet

    run_fleet(workers, port)


@click.command()
@click.argument("session_ids", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Copy every session that is not there yet.")
@click.option("--to", type=click.Choice(["postgres", "files"], case_sensitive=False), required=True)
def copy(session_ids: tuple[str, ...], everything: bool, to: str) -> None:
    """Copy sessions between files and PostgreSQL, and verify the copies."""
    from minimal_agent import ConfigError, MinimalAgentError
    from minimal_agent.config import Config
    from minimal_agent.errors import UnavailableError
    from minimal_agent.session import DEFAULT_DIR

    from .config import FleetConfig
    from .copying import AlreadyThereError, Copier
    from .postgres.database import Database

    if everything == bool(session_ids):
        raise click.UsageError("Name the sessions, or give --all.")
    copier = Copier(Database(Config.load().table("fleet", FleetConfig)), DEFAULT_DIR)
    source, move = (
        (copier.files, copier.to_postgres) if to == "postgres" else (copier.postgres, copier.to_files)
    )
    for session_id in session_ids:  # one wrong id copies nothing
        source.read_meta(session_id)
    failed = False
    for session_id in dict.fromkeys(session_ids or [meta.session_id for meta in source.list_sessions()]):
        try:
            problems = move(session_id)
        except (UnavailableError, ConfigError):
            raise
        except MinimalAgentError as error:
            expected = everything and isinstance(error, AlreadyThereError)
            echo(str(error), err=True, fg=None if expected else "red")
            failed |= not expected
            continue
        echo(f"Copied {session_id}{f', but it does not verify: {problems[0]}' if problems else ''}.")
        failed |= bool(problems)
    sys.exit(failed)
