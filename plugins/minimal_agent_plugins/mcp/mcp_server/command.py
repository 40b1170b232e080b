"""`minimal-agent mcp serve`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from minimal_agent import MissingExtraError
from minimal_agent.cli import agent_options, configured_agents


@click.command()
@agent_options
def serve(**flags: Any) -> None:
    """Offer the configured agents as MCP tools, over stdio."""
    import asyncio

    try:
        from .stdio import serve_stdio
    except ModuleNotFoundError as error:
        raise MissingExtraError("Serving over MCP", "mcp") from error
    with redirect_stdout(sys.stderr):
        agents = configured_agents(**flags)
    asyncio.run(serve_stdio(agents))
