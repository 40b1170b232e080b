"""How a plugin lets its own kind of file be installed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from minimal_agent.plugins import hookspec


class Installer(NamedTuple):
    """A kind of file that the `install` tool may add."""

    kind: str
    path: str
    """Below the workspace's `.minimal_agent`, with `{name}` in it. The file is YAML, or starts with some."""
    check: Callable[[str, str, Path], object]
    """Gets the text, the name and the workspace, and raises `ValueError` with the cause."""


@hookspec
def register_installers() -> Sequence[object] | None:
    """`Installer`s, each for one kind of file that the model may add with consent.

    Use `@hookimpl(optionalhook=True)`, so that the plugin also loads without this one.
    """
