"""The client of MCP servers, and `minimal-agent mcp`."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .commands import mcp

    return [mcp]


@hookimpl
def register_hookspecs() -> list[object]:
    from . import api

    return [api]
