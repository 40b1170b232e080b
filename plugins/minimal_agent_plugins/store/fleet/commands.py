"""`minimal-agent fleet` and `minimal-agent worker`."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from minimal_agent.cli import agent_options, configured_agents, echo
from minimal_agent.errors import ConfigError

if TYPE_CHECKING:
    from minimal_agent import Agent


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


@fleet.command("move-sessions")
@click.argument("folder", required=False, type=click.Path())
def move_sessions(folder: str | None) -> None:
    """Give this project the sessions that PostgreSQL has under the path of a sessions FOLDER."""
    from pathlib import Path

    from minimal_agent.config import Config
    from minimal_agent.session import DEFAULT_DIR

    from .config import FleetConfig
    from .postgres.database import Database
    from .postgres.moving import move_to_project

    database = Database(Config.load().table("fleet", FleetConfig))
    if not database.project:
        raise ConfigError('Name the project first, with project = "NAME" under [fleet].')
    base_dir = Path(folder or DEFAULT_DIR).expanduser().absolute()
    moved = database.run(lambda db: move_to_project(db, base_dir, database.place(base_dir)))
    echo(f"Sessions moved from {base_dir} to the project {database.project}: {moved}.")


@click.command()
@click.option("--app", metavar="MODULE:NAME", help="An App, an Agent or a dict of agents, made in code.")
@agent_options
def worker(app: str | None, **flags: Any) -> None:
    """Run the turns of a fleet's sessions. SIGTERM drains it."""
    import asyncio

    from .worker.worker import work

    if app and (given := [name for name, value in flags.items() if value not in (None, ())]):
        raise ConfigError(f"--{given[0].replace('_', '-')} does not apply to the agents of --app.")
    asyncio.run(work(_imported(app) if app else configured_agents(**flags)))


def _imported(name: str) -> "dict[str, Agent]":
    import pkgutil

    from minimal_agent import Agent

    sys.path.insert(0, "")  # as uvicorn does, so that both take the same name
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"--app {name}: {error}. Give it as MODULE:NAME, such as main:app.") from error
    agents = {"default": found} if isinstance(found, Agent) else getattr(found, "agents", found)
    if not (agents and isinstance(agents, Mapping) and all(isinstance(a, Agent) for a in agents.values())):
        raise ConfigError(f"--app {name} is not an App, an Agent or a dict of agents.")
    return dict(agents)
