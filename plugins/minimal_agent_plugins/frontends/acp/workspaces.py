"""The agents for an editor's folder and MCP servers."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acp import schema

from minimal_agent import Agent, ConfigError
from minimal_agent.cli import configured_agents
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.server.live.api import Host


class Workspaces:
    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = flags
        self.hosts: dict[str, Host] = {}

    def host(self, cwd: str, servers: Sequence[object]) -> Host:
        if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
            raise ConfigError(f"The workspace {cwd!r} is not the absolute path of a folder.")
        root, tables = Path(cwd).resolve(), server_tables(servers)
        key = repr((root, tables))
        if key not in self.hosts:
            self._enter(root)
            agents = configured_agents(**self._flags)
            self.hosts[key] = Host(
                {name: self._adapted(name, agent, tables) for name, agent in agents.items()}, background=False
            )
        return self.hosts[key]

    def _enter(self, root: Path) -> None:
        # `.env` is the working directory's, so one folder's keys and endpoint would serve the other.
        here = Path.cwd()
        if self.hosts and root != here and any((each / ".env").exists() for each in (root, here)):
            raise ConfigError(
                f"This process works in {here}, and a folder with a .env needs a process of its own. "
                f"Open {root} in another window."
            )
        os.chdir(root)

    def _adapted(self, name: str, agent: Agent, tables: Mapping[str, Any]) -> Agent:
        if not tables:
            return agent
        if "mcp" not in agent.runtime.plugins.names:
            log.warning("The editor's MCP servers are left out, because the plugin 'mcp' is not selected.")
            return agent
        from minimal_agent_plugins.mcp.api import literal_servers

        config = agent.runtime.config
        servers = {f"editor_{label}": table for label, table in tables.items()}
        plugins = self._flags["plugins"]
        return Agent.from_config(
            name,
            plugins=None if plugins is None else plugins.split(","),
            config={**config.flags, **literal_servers(config, servers)},
        )


def server_tables(servers: Sequence[object]) -> dict[str, Any]:
    """As `[mcp.servers]`."""
    tables: dict[str, Any] = {}
    for server in servers:
        table: dict[str, Any]
        if isinstance(server, schema.McpServerStdio):
            table = {"command": [server.command, *server.args], "env": {v.name: v.value for v in server.env}}
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            table = {"url": server.url, "headers": {each.name: each.value for each in server.headers}}
            if isinstance(server, schema.SseMcpServer):
                table["transport"] = "sse"
        else:
            raise ConfigError("An MCP server must use stdio, HTTP or SSE.")
        # An editor's names are labels, and ours become part of tools' names.
        name = re.sub(r"[^a-z0-9-]+", "_", server.name.lower()).strip("_-")[:24] or "server"
        tables[f"{name}_{len(tables) + 1}" if name in tables else name] = table
    return tables
