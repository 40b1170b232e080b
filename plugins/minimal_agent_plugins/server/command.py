"""`minimal-agent serve`."""

from typing import Any

import click

from minimal_agent.cli import agent_options, configured_agents
from minimal_agent_plugins._shared.cli.preload import import_http_client


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option(
    "--allow-host", "hosts", multiple=True, metavar="NAME", help="Another name that the server goes by."
)
@agent_options
def serve(host: str, port: int, hosts: tuple[str, ...], **flags: Any) -> None:
    """Serve the configured agents, with a web chat."""
    from .app import App

    import_http_client()
    agents = configured_agents(**flags)
    App(
        agents=agents, allowed_hosts=hosts, plugins=next(iter(agents.values())).runtime.plugins.selection
    ).serve(host, port)
