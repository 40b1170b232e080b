"""The root group. Every command comes from a plugin."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from minimal_agent.cli import stdout_is_reserved
from minimal_agent.errors import (
    ConfigError,
    MinimalAgentError,
    SessionConfigMismatchError,
    SessionNotFoundError,
)

from .group import PluginGroup
from .stores import say_where_else
from .terminal import echo
from .warnings import warnings_shown

_BAD_USAGE = (ConfigError, SessionNotFoundError, SessionConfigMismatchError)
_OBJECTS_OF_A_START = 400_000
_OBJECTS_BETWEEN_SEARCHES = 50_000


def _collect_late() -> None:
    """Spare a short command the search for cycles, which would find only the modules that it imported."""

    def back_to_usual(*_: object) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_SEARCHES)
        gc.callbacks.remove(back_to_usual)

    gc.set_threshold(_OBJECTS_OF_A_START)
    gc.callbacks.append(back_to_usual)
    atexit.register(gc.freeze)


class Root(PluginGroup):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the process's program."""
        _collect_late()
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except (MinimalAgentError, OSError) as error:
            echo(f"Error: {error}", err=True, fg="red")
            if isinstance(error, SessionNotFoundError):
                say_where_else()
            ctx.exit(2 if isinstance(error, _BAD_USAGE) else 1)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        reserved = stdout_is_reserved.set(True)
        try:
            with warnings_shown():
                return super().main(*args, **kwargs)
        finally:
            stdout_is_reserved.reset(reserved)


@click.group(cls=Root, hook="register_commands", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="minimal-agent")
def main() -> None:
    """Run an LLM agent in the current directory, with every call on the record."""
