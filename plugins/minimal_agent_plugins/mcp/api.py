"""For plugins that add subcommands to `minimal-agent mcp`."""

from collections.abc import Sequence

import click

from minimal_agent.plugins import hookspec

__all__ = ["register_mcp_commands"]


@hookspec
def register_mcp_commands() -> Sequence[click.Command] | None:
    """click commands, added to `minimal-agent mcp`. Keep their module cheap: `--help` imports it.

    Implement it in the plugin's own module with `@hookimpl(optionalhook=True)`, so that the plugin
    also loads where `mcp` is not selected.
    """
