"""`minimal-agent worker`."""

from typing import TYPE_CHECKING, Any

import click

from minimal_agent import ConfigError
from minimal_agent.cli import agent_options, configured_agents

if TYPE_CHECKING:
    from minimal_agent import Agent


@click.command()
@click.option("--app", metavar="MODULE:NAME", help="An App, an Agent or a dict of agents, made in code.")
@agent_options
def worker(app: str | None, **flags: Any) -> None:
    """Run the turns of a fleet's sessions. SIGTERM drains it."""
    import asyncio

    from .worker import work

    if app and (given := [name for name, value in flags.items() if value not in (None, ())]):
        raise ConfigError(f"--{given[0].replace('_', '-')} does not apply to the agents of --app.")
    asyncio.run(work(_imported(app) if app else configured_agents(**flags)))


def _imported(name: str) -> "dict[str, Agent]":
    import pkgutil
    import sys
    from collections.abc import Mapping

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
