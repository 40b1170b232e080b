"""`minimal-agent mcp serve`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from minimal_agent.cli import agent_options, configured_agents
from minimal_agent_plugins._shared.extras import require_extra


@click.command()
@agent_options
def serve(**flags: Any) -> None:
    """Offer the configured agents as MCP tools, over stdio."""
    require_extra("Serving over MCP", "mcp")
    import asyncio

    from .stdio import serve_stdio

    with redirect_stdout(sys.stderr):
        agents = configured_agents(**flags)
    asyncio.run(serve_stdio(agents))
