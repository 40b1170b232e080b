"""The root group. Every command comes from a plugin."""

import io
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from ..config.layers import Config
from ..errors import (
    ConfigError,
    MinimalAgentError,
    PluginError,
    SessionConfigMismatchError,
    SessionNotFoundError,
)
from ..plugins.discovery import installed_plugins
from ..plugins.loading import PluginSet, stdout_is_reserved
from ..plugins.selection import Selection, select_configured
from .terminal import echo

_BAD_USAGE = (ConfigError, SessionNotFoundError, SessionConfigMismatchError)


class Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        for command in _commands():
            self.commands.setdefault(command.name or "", command)
        return sorted(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or next(
            (each for each in _commands() if each.name == cmd_name), None
        )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except (MinimalAgentError, OSError) as error:
            echo(f"Error: {error}", err=True, fg="red")
            ctx.exit(2 if isinstance(error, _BAD_USAGE) else 1)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        logger, handler = logging.getLogger("minimal_agent"), _Warnings(logging.WARNING)
        logger.addHandler(handler)
        reserved = stdout_is_reserved.set(True)
        try:
            return super().main(*args, **kwargs)
        finally:
            stdout_is_reserved.reset(reserved)
            logger.removeHandler(handler)


class _Warnings(logging.Handler):
    """Shows each warning once."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._shown:
            self._shown.add(text)
            echo(f"Warning: {text}", err=True, fg="yellow")


def _commands() -> Iterator[click.Command]:
    """Ours come first and need no settings, so that they still work when those are broken."""
    installed = installed_plugins()
    ours = [name for name, each in installed.items() if each.first_party]
    yield from _registered(name for name in ours if b"register_commands" in (installed[name].source() or b""))
    if len(ours) < len(installed):
        try:
            selection = select_configured(Config.load())
        except ConfigError as error:
            logging.getLogger("minimal_agent").warning("%s", error)
            return
        yield from _registered(name for name in selection.names if name not in (*ours, *selection.protective))


def _registered(names: Iterable[str]) -> Iterator[click.Command]:
    chosen = tuple(names)
    for each in PluginSet(Selection(chosen, frozenset(chosen)), ["register_commands"]).registrations:
        if isinstance(each.item, click.Command):
            yield each.item
        elif not hasattr(each.item, "slash"):
            error = PluginError(
                each.plugin, f"returned {each.item!r} from register_commands(), which is no command."
            )
            logging.getLogger("minimal_agent").warning("%s", error)


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="minimal-agent")
def main() -> None:
    """Run an LLM agent in the current directory, with every call on the record."""
