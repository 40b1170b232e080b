"""Version ranges after plugins' names, as in `dice>=1.2,<2`."""

import re
from collections.abc import Iterable

from ..errors import ConfigError, PluginError
from .discovery import Installed

_RANGE = re.compile(r"[<>=!~]")


def split_ranges(entries: Iterable[str]) -> list[tuple[str, str]]:
    """Each name with its range, or with none. A flag is split at commas, so a bare range joins the last."""
    split: list[tuple[str, str]] = []
    for entry in filter(None, (each.strip().lower() for each in entries)):
        name = _RANGE.split(entry, maxsplit=1)[0]
        versions = entry[len(name) :]
        if not name and split and split[-1][1]:
            name, earlier = split.pop()
            versions = f"{earlier},{versions}"
        if not name:
            raise ConfigError(f"The version range {entry!r} needs a plugin's name before it.")
        split.append((name.strip(), versions))
    return split


def check_version(name: str, versions: str, plugin: Installed | None) -> None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        allowed = SpecifierSet(versions)
    except InvalidSpecifier:
        raise PluginError(name, f'has the bad version range {versions!r}. Write "{name}>=1.2,<2".') from None
    package = plugin.entry.dist if plugin else None
    if package is None:
        raise PluginError(name, "is no installed package, so it takes no version range.")
    if not allowed.contains(package.version, prereleases=True):
        raise PluginError(
            name,
            f"has version {package.version}, and {versions} is asked for. Change the range, or run: "
            f'minimal-agent plugins install "{package.name}{allowed}"',
        )
