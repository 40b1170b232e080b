"""A group of commands that plugins add to."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from minimal_agent.config import Config
from minimal_agent.errors import ConfigError, PluginError
from minimal_agent.plugins import PluginSet, Selection, installed_plugins, select_configured

from ..log import log
from .slash import SlashCommand, SlashSource


class PluginGroup(click.Group):
    """Also offers the commands that plugins return from `hook`."""

    def __init__(self, *args: Any, hook: str, **options: Any) -> None:
        super().__init__(*args, **options)
        self._hook = hook

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Its own and the plugins'."""
        for command in self._offered():
            self.commands.setdefault(command.name or "", command)
        return sorted(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Its own, or else the first plugin's."""
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((each for each in self._offered(cmd_name) if each.name == cmd_name), None)

    def _offered(self, wanted: str | None = None) -> Iterator[click.Command]:
        """Ours come first and need no settings, so that they still work when those are broken."""
        installed = installed_plugins()
        ours = [name for name, each in installed.items() if each.first_party]
        if wanted in ours:  # most likely it has the command of its name, and the others need not load
            yield from self._of([wanted])
        yield from self._of(ours)
        if len(ours) == len(installed):
            return
        try:
            selection = select_configured(Config.load())
        except ConfigError as error:
            log.warning("%s", error)
        else:
            yield from self._of([name for name in selection.names if name not in ours], selection.ranges)

    def _of(self, names: Sequence[str], ranges: tuple[tuple[str, str], ...] = ()) -> Iterator[click.Command]:
        selection = Selection(tuple(names), found=frozenset(installed_plugins()), ranges=ranges)
        loaded = PluginSet(selection, [self._hook])
        for each in loaded.registrations:
            if isinstance(each.item, click.Command):
                yield each.item
            elif not isinstance(each.item, SlashCommand | SlashSource):
                cause = f"returned {each.item!r} from {each.hook}(), which is no command."
                log.warning("%s", PluginError(each.plugin, cause))
