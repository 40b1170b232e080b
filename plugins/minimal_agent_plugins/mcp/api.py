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
    from .literal import settings_for

    return settings_for(config, servers)


@hookspec
def register_mcp_commands() -> Sequence[click.Command] | None:
    """click commands, added to `minimal-agent mcp`. Keep their module cheap: `--help` imports it.

    Implement it in the plugin's own module with `@hookimpl(optionalhook=True)`, so that the plugin
    also loads where `mcp` is not selected.
    """
