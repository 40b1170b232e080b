"""The `sessions` group, which other plugins add to."""

import logging
from collections.abc import Iterator

import click

from minimal_agent import ConfigError
from minimal_agent.cli import configured_selection
from minimal_agent.plugins import PluginSet, Selection, installed_plugins

HOOK = "register_session_commands"


class SessionsGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        for command in _added():
            self.commands.setdefault(command.name or "", command)
        return sorted(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or next((each for each in _added() if each.name == cmd_name), None)


def _added() -> Iterator[click.Command]:
    """Ours need no settings. Another's is imported only if it is selected."""
    installed = installed_plugins()
    ours = [name for name, each in installed.items() if each.first_party]
    yield from _collect([name for name in ours if HOOK.encode() in (installed[name].source() or b"")])
    if len(ours) < len(installed):
        try:
            _, selection = configured_selection()
        except ConfigError as error:
            logging.getLogger("minimal_agent").warning("%s", error)
            return
        yield from _collect([name for name in selection.names if name not in (*ours, *selection.protective)])


def _collect(names: list[str]) -> Iterator[click.Command]:
    for each in PluginSet(Selection(("sessions", *names), frozenset(names)), ()).collect(HOOK):
        if isinstance(each, click.Command):
            yield each
        else:
            logging.getLogger("minimal_agent").warning("%s() returned %r, which is no command.", HOOK, each)
