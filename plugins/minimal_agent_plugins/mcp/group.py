"""The `mcp` group, which the selected plugins add to."""

import click

from minimal_agent.cli import configured_selection
from minimal_agent.plugins import PluginSet, Selection, installed_plugins


class McpGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_added()})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or _added().get(cmd_name)


def _added() -> dict[str, click.Command]:
    installed = installed_plugins()
    names = [name for name, each in installed.items() if each.first_party]
    if others := {name for name, each in installed.items() if not each.first_party}:
        names += [name for name in configured_selection()[1].names if name in others]
    plugins = PluginSet(Selection(("mcp", *names), frozenset(installed)), ())
    return {each.name or "": each for each in plugins.collect("register_mcp_commands")}
