"""For plugins that add servers, or subcommands of `minimal-agent mcp`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from minimal_agent.config import Config
from minimal_agent.plugins import hookspec

__all__ = ["literal_servers", "register_mcp_commands"]


def literal_servers(config: Config, servers: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Settings for `Agent.from_config(config=...)` that add these `[mcp.servers]` tables to `config`'s.

    `${NAME}` stays as written. A name that is taken gets a suffix, so that a server inherits nothing.
    """
    from .config import LiteralServer, parse_server

    tables: dict[str, LiteralServer] = {}
    for name, values in servers.items():
        # Tables of one name are merged, which would send a configured server's headers to this one.
        own = name
        while own in tables or config.origin("mcp", "servers", own):
            own += "-2"
        server = parse_server(values, f"The MCP server {name}: ")
        # Settings expand variables in tables, and take a finished model as it is.
        tables[own] = LiteralServer.model_construct(**dict(server))
    return {"mcp": {"servers": tables}}


@hookspec
def register_mcp_commands() -> Sequence[click.Command] | None:
    """click commands, added to `minimal-agent mcp`. Keep their module cheap: `--help` imports it.

    Implement it in the plugin's own module with `@hookimpl(optionalhook=True)`, so that the plugin
    also loads where `mcp` is not selected.
    """
