"""Which plugins are installed. Nothing here imports one."""

import os
import sys
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from attrs import frozen

from ..errors import ConfigError

GROUP = "minimal_agent"
BUILTIN_GROUP = "minimal_agent.builtin"
FIRST_PARTY = "minimal_agent_plugins."
KERNEL = "kernel"
"""The built-in plugin, which is always loaded and cannot be selected."""


@frozen
class Installed:
    """A plugin's entry point."""

    name: str
    entry: EntryPoint
    rivals: tuple[EntryPoint, ...] = ()
    """Other distributions' entry points with the same name."""

    @cached_property
    def first_party(self) -> bool:
        """Whether it comes with minimal-agent."""
        return _first_party(self.entry)

    @cached_property
    def package(self) -> str:
        """What the names of its modules start with, dot included."""
        return f"{self.entry.module}."


def installed_plugins() -> dict[str, Installed]:
    """Every installed plugin by name, ours first."""
    return _scan(_path_stamp())


@cache
def load_kernel() -> Any:
    """The kernel's own plugin. Each user declares, as a protocol, the functions of it that it calls."""
    return _builtin(KERNEL)


@cache
def base_plugins() -> tuple[str, ...]:
    """The names in the `base` set, in the order of loading."""
    return tuple(_builtin("base"))


@cache
def tool_maker() -> Any:
    """What makes a tool of a plain function. `@tool` lives among the plugins."""
    return _builtin("tool")


def is_base(plugin: str) -> bool:
    """Whether this is the kernel or in `base`, so that what other plugins offer goes over its own."""
    return plugin == KERNEL or plugin in base_plugins()


def _builtin(name: str) -> Any:
    for entry in _entry_points(_path_stamp())[BUILTIN_GROUP]:
        if entry.name == name:
            return entry.load()
    raise ConfigError(f"The entry point {name!r} of minimal-agent is missing. Install the package again.")


def _path_stamp() -> tuple[tuple[str, int], ...]:
    """Changes when something is installed or removed."""
    stamp = []
    for folder in sys.path:
        with suppress(OSError):
            # Not through `Path`, which is several times slower. Each new agent asks more than once.
            stamp.append((folder, os.stat(folder or ".").st_mtime_ns))  # noqa: PTH116
    return tuple(stamp)


@lru_cache(maxsize=1)
def _entry_points(_stamp: object) -> dict[str, list[EntryPoint]]:
    """By group. One search serves both, since it reads a file of every installed distribution."""
    found = entry_points()
    return {group: list(found.select(group=group)) for group in (GROUP, BUILTIN_GROUP)}


@lru_cache(maxsize=1)
def _scan(stamp: object) -> dict[str, Installed]:
    entries = _entry_points(stamp)[GROUP]
    by_name: dict[str, list[EntryPoint]] = {}
    for entry in sorted(entries, key=lambda entry: (not _first_party(entry), entry.name)):
        by_name.setdefault(entry.name.lower(), []).append(entry)
    return {name: Installed(name, first, tuple(rest)) for name, (first, *rest) in by_name.items()}


def _first_party(entry: EntryPoint) -> bool:
    return entry.value.startswith(FIRST_PARTY)
