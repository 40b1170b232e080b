"""`minimal-agent mcp`."""

import click

from .group import McpGroup


@click.group(cls=McpGroup)
def mcp() -> None:
    """Manage MCP servers."""
