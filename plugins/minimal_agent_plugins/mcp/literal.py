"""Servers that another program hands over, ready to use."""

import hashlib
from collections.abc import Mapping
from typing import Any

from minimal_agent import ConfigError
from minimal_agent.config import Config

from .config import Server, parse_server


class _LiteralServer(Server):
    def __repr__(self) -> str:
        # Agents share a runtime when their settings print alike, and a server prints none of its secrets.
        return f"Server({hashlib.sha256(ascii(self.model_dump()).encode()).hexdigest()})"


def settings_for(config: Config, servers: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    tables: dict[str, Server] = {}
    for name, values in servers.items():
        # Tables of one name are merged, which would send a configured server's headers to this one.
        own = name
        while own in tables or config.origin("mcp", "servers", own):
            own += "-2"
        try:
            # Settings expand variables in tables, and take a finished model as it is.
            tables[own] = _LiteralServer.model_construct(**dict(parse_server(values)))
        except ConfigError as error:
            raise ConfigError(f"The MCP server {name}: {error}") from None
    return {"mcp": {"servers": tables}}
