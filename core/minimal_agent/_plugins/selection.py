"""From names and sets to the plugins to load."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import evolve, frozen

from .._config.layers import Config
from ..errors import ConfigError, suggestion
from .discovery import Installed, base_plugins, installed_plugins

BASE = base_plugins()


@frozen
class Selection:
    names: tuple[str, ...]
    """In the order of loading."""
    found: frozenset[str] = frozenset()
    """Those that nobody asked for by name. One that fails is skipped, unless it protects."""
    excluded: frozenset[str] = frozenset()
    protective: frozenset[str] = frozenset()
    """Those of which only the protections and services load."""
    withheld: tuple[str, ...] = ()
    """Those that only an untrusted file leaves out. Any that protect are loaded as `protective`."""
    only_listed: bool = False
    """Whether no agent will run with them, so that even a guard that fails is skipped."""


def select(names: Iterable[str] | None, sets: Mapping[str, Sequence[str]] | None = None) -> Selection:
    """`base` is always included. None is `standard` plus every installed plugin."""
    installed = installed_plugins()
    known: dict[str, Sequence[str]] = {name.lower(): members for name, members in (sets or {}).items()}
    for name in known.keys() & {"base", "standard", *installed}:
        raise ConfigError(f"plugin_sets.{name}: that name is taken by a plugin or a built-in set.")
    known["base"] = [name for name in BASE if name in installed]
    known["standard"] = [name for name, plugin in installed.items() if plugin.first_party]
    found = [name for name, plugin in installed.items() if not plugin.first_party] if names is None else []
    entries = list(_expand(["base", *(["standard"] if names is None else names)], known, installed, ()))
    excluded = frozenset(name for name, wanted in entries if not wanted)
    chosen = dict.fromkeys([*(name for name, _ in entries), *found])
    return Selection(tuple(name for name in chosen if name not in excluded), frozenset(found), excluded)


def select_configured(config: Config, flag: Sequence[str] | None = None) -> Selection:
    """The selection of the settings, or of `flag`. One with only `-names` takes them from the weaker one."""
    wanted, allowed = _configured(config, flag), _configured(config.trusted_only(), flag, config)
    # A flag may name a set of the untrusted file's, which can hold what the user's own settings select.
    own = _configured(config.trusted_only(), None, config).names if flag else ()
    added = [name for name in wanted.names if name not in (*allowed.names, *own)]
    if added:
        logging.getLogger("minimal_agent").warning(
            "Left out, because the file that selects them is not trusted: %s. "
            "Read the file, then run: minimal-agent trust",
            ", ".join(added),
        )
    return _with_withheld(evolve(wanted, names=tuple(n for n in wanted.names if n not in added)), allowed)


def select_named(config: Config, names: Sequence[str]) -> Selection:
    """The selection that a program names. Its sets may be those of the settings."""
    return _with_withheld(
        select(names, plugin_sets(config)), select(names, _sets(config.trusted_only(), config))
    )


def _with_withheld(wanted: Selection, allowed: Selection) -> Selection:
    withheld = tuple(name for name in allowed.names if name not in wanted.names)
    return evolve(wanted, found=wanted.found | allowed.found.intersection(withheld), withheld=withheld)


def _sets(config: Config, whole: Config) -> dict[str, list[str]]:
    # A set that only an untrusted file defines counts as empty.
    return {name: list[str]() for name in plugin_sets(whole)} | plugin_sets(config)


def plugin_sets(config: Config) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for layer in config.layers:
        table = layer.values.get("plugin_sets", {})
        if not isinstance(table, dict):
            raise ConfigError(f"{layer.name}: plugin_sets must be a table.")
        sets |= {name: _names(members, f"plugin_sets.{name}", layer.name) for name, members in table.items()}
    return sets


def _names(value: object, key: str, where: str) -> list[str]:
    # Checked by hand, since `--help` selects plugins and should not wait for pydantic.
    if not isinstance(value, list | tuple) or not all(isinstance(name, str) for name in value):
        raise ConfigError(f'{where}: {key} must be a list of names, such as ["standard", "-shell"].')
    return list(value)


def _configured(config: Config, flag: Sequence[str] | None, whole: Config | None = None) -> Selection:
    sets = _sets(config, whole or config)
    layers = [
        _names(each.values["plugins"], "plugins", each.name)
        for each in config.layers
        if "plugins" in each.values
    ]
    names: list[str] | None = None
    removals: list[str] = []
    for entries in (*layers, flag):
        if entries and all(entry.strip().startswith("-") for entry in entries):
            removals += entries
        elif entries is not None:
            names, removals = list(entries), []
    chosen = select(names, sets)
    excluded = chosen.excluded | select(removals, sets).excluded
    return Selection(tuple(name for name in chosen.names if name not in excluded), chosen.found, excluded)


def _expand(
    entries: Iterable[str],
    sets: Mapping[str, Sequence[str]],
    installed: Mapping[str, Installed],
    inside: tuple[str, ...],
) -> Iterator[tuple[str, bool]]:
    for entry in filter(None, (entry.strip().lower() for entry in entries)):
        name, wanted = entry.removeprefix("-"), not entry.startswith("-")
        if name in inside:
            raise ConfigError(f"The plugin set {name!r} contains itself: {' -> '.join((*inside, name))}.")
        if name in sets:
            for member, included in dict.fromkeys(_expand(sets[name], sets, installed, (*inside, name))):
                if wanted or included:
                    yield member, wanted and included
        elif name in installed:
            yield name, wanted
        else:
            raise ConfigError(
                f"No plugin or set {name!r} is installed. {suggestion(name, [*installed, *sets])}"
            )
