"""From names and sets to the plugins to load."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType

from attrs import evolve, field, frozen

from .._config.files import how_to_install
from .._config.layers import Config
from ..errors import ConfigError
from .discovery import KERNEL, base_plugins, installed_plugins
from .versions import split_ranges


@frozen
class PluginObject:
    """A module or an object that a program passes as a plugin."""

    name: str
    plugin: object = field(eq=id)


@frozen
class Selection:
    """The plugins to load."""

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
    objects: tuple[PluginObject, ...] = ()
    """Those among `names` that have no entry point."""
    ranges: tuple[tuple[str, str], ...] = ()
    """Plugins, each with the versions that its distribution may have."""

    @property
    def entries(self) -> list[object]:
        """What to pass as `plugins=` for the same plugins."""
        objects = {each.name: each for each in self.objects}
        return [objects.get(name, name) for name in self.names]

    def adding(self, *plugins: object) -> "Selection":
        """With these modules or objects too, last."""
        names, objects = _named([*self.objects, *plugins])
        return evolve(self, names=tuple(dict.fromkeys([*self.names, *names])), objects=objects)


def select(plugins: Iterable[object] | None, sets: Mapping[str, Sequence[str]] | None = None) -> Selection:
    """Plugins by name, by set or as objects, with `base`. None is `standard` plus every installed plugin."""
    installed = installed_plugins()
    names, objects = _named(["standard"] if plugins is None else plugins)
    available = [*installed, *(each.name for each in objects)]
    known: dict[str, Sequence[str]] = {name.lower(): members for name, members in (sets or {}).items()}
    for name in known.keys() & {"base", "standard", *available}:
        raise ConfigError(f"plugin_sets.{name}: that name is taken by a plugin or a built-in set.")
    known["base"] = [name for name in base_plugins() if name in installed]
    known["standard"] = [name for name, plugin in installed.items() if plugin.first_party]
    found = [name for name, plugin in installed.items() if not plugin.first_party] if plugins is None else []
    entries = list(_expand(["base", *names], known, available, ()))
    excluded = frozenset(name for name, wanted, _ in entries if not wanted)
    chosen = dict.fromkeys([*(name for name, _, _ in entries), *found])
    selected = tuple(name for name in chosen if name not in excluded)
    ranges = tuple((name, versions) for name, _, versions in entries if versions and name not in excluded)
    return Selection(selected, frozenset(found), excluded, objects=objects, ranges=ranges)


def _named(plugins: Iterable[object]) -> tuple[list[str], tuple[PluginObject, ...]]:
    """The name of each, and the objects among them."""
    names: list[str] = []
    objects: dict[str, PluginObject] = {}
    for plugin in plugins:
        entry = _as_entry(plugin)
        if isinstance(entry, str):
            names.append(entry)
            continue
        from .._config.kernel import KERNEL_KEYS  # here, since `--help` should not wait for pydantic

        is_taken = entry.name in (*installed_plugins(), *KERNEL_KEYS, KERNEL, "base", "standard")
        if is_taken or objects.setdefault(entry.name, entry) != entry:
            raise ConfigError(f"The plugin name {entry.name!r} is taken. Give {plugin!r} another `name`.")
        names.append(entry.name)
    return names, tuple(objects.values())


def _as_entry(plugin: object) -> str | PluginObject:
    if isinstance(plugin, str | PluginObject):
        return plugin
    if isinstance(plugin, type):
        raise ConfigError(f"plugins= takes an instance of {plugin.__name__}, not the class.")
    default = type(plugin).__name__
    if isinstance(plugin, ModuleType):
        for installed in installed_plugins().values():
            if installed.entry.value == plugin.__name__:
                return installed.name
        default = plugin.__name__.rpartition(".")[2]
    name = getattr(plugin, "name", None)
    return PluginObject((name if isinstance(name, str) else default).lower(), plugin)


def select_configured(config: Config, flag: Sequence[object] | None = None) -> Selection:
    """The selection of the settings, or of `flag`. Only `-names` and objects edit the weaker one."""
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


def select_named(config: Config, names: Sequence[object]) -> Selection:
    """The selection that a program names. Its sets may be those of the settings."""
    sets, trusted_sets = plugin_sets(config), _sets(config.trusted_only(), config)
    wanted = select(names, sets)
    return wanted if sets == trusted_sets else _with_withheld(wanted, select(names, trusted_sets))


def _with_withheld(wanted: Selection, allowed: Selection) -> Selection:
    withheld = tuple(name for name in allowed.names if name not in wanted.names)
    found = wanted.found | allowed.found.intersection(withheld)
    ranges = tuple(dict.fromkeys([*allowed.ranges, *wanted.ranges]))
    return evolve(wanted, found=found, withheld=withheld, ranges=ranges)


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


def _configured(config: Config, flag: Sequence[object] | None, whole: Config | None = None) -> Selection:
    sets = _sets(config, whole or config)
    layers = [
        _names(each.values["plugins"], "plugins", each.name)
        for each in config.layers
        if "plugins" in each.values
    ]
    names: list[object] | None = None
    edits: list[object] = []
    for entries in (*layers, flag):
        if entries and all(not isinstance(each, str) or each.strip().startswith("-") for each in entries):
            edits += entries
        elif entries is not None:
            names, edits = list(entries), []
    chosen = select(names, sets).adding(*(each for each in edits if not isinstance(each, str)))
    excluded = chosen.excluded | select(edits, sets).excluded
    return evolve(
        chosen, names=tuple(name for name in chosen.names if name not in excluded), excluded=excluded
    )


def _expand(
    entries: Iterable[str],
    sets: Mapping[str, Sequence[str]],
    installed: Collection[str],
    inside: tuple[str, ...],
) -> Iterator[tuple[str, bool, str]]:
    """Each plugin's name, whether it is wanted, and its range of versions."""
    for entry, versions in split_ranges(entries):
        name, wanted = entry.removeprefix("-"), not entry.startswith("-")
        if versions and (name in sets or not wanted):
            raise ConfigError(f"{entry + versions!r}: only a plugin that is selected takes a version range.")
        if name in inside:
            raise ConfigError(f"The plugin set {name!r} contains itself: {' -> '.join((*inside, name))}.")
        if name in sets:
            members = dict.fromkeys(_expand(sets[name], sets, installed, (*inside, name)))
            for member, included, own_versions in members:
                if wanted or included:
                    yield member, wanted and included, own_versions
        elif name in installed:
            yield name, wanted, versions
        else:
            raise ConfigError(
                f"No plugin or set {name!r} is installed. {advice_for(name, [*installed, *sets])}"
            )


def advice_for(absent: str, known: Iterable[str], workspace: Path | None = None) -> str:
    """What to do about a plugin that is not installed. The known ones are too many to list."""
    close = get_close_matches(absent.lower(), list(known), n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + how_to_install(workspace)
