"""The state of each installed plugin."""

from time import perf_counter

import click
from attrs import Factory, define, evolve

from minimal_agent import ConfigError
from minimal_agent.cli import echo, quiet
from minimal_agent.config import Config
from minimal_agent.plugins import PluginSet, Runtime, Selection, Service, installed_plugins

SLOW_SECONDS = 0.5


@define
class Row:
    name: str
    distribution: str
    version: str
    state: str
    error: str | None = None
    contributes: dict[str, list[str]] = Factory(dict)

    @property
    def summary(self) -> str:
        return "; ".join(f"{kind}: {', '.join(names)}" for kind, names in self.contributes.items())


def survey(config: Config, selection: Selection, everything: bool) -> tuple[list[Row], str | None]:
    """The rows, and the mistake in the settings that would stop a start, if there is one."""
    installed = installed_plugins()
    # As if each was merely found, so that one failure does not hide the rest.
    lenient = evolve(selection, found=frozenset(installed), only_listed=True)
    mistake = None
    warnings: list[str] = []
    with quiet(lambda record: warnings.append(record.getMessage())):
        try:
            wired = Runtime(lenient, config).plugins
        except ConfigError as error:
            mistake = str(error)
            wired = PluginSet(lenient, tables={name for layer in config.layers for name in layer.values})
        names = tuple(installed) if everything else selection.names
        loaded = PluginSet(evolve(lenient, names=names, excluded=frozenset(), withheld=()))
    failures = loaded.skipped | wired.skipped
    for warning in dict.fromkeys(warnings):
        if not any(str(failure) in warning for failure in failures.values()):  # those are in the rows
            echo(f"Warning: {warning}", err=True, fg="yellow")
    rows = {}
    for name, plugin in installed.items():
        package, state = plugin.entry.dist, "selected" if name in wired.names else "available"
        rows[name] = Row(name, package.name if package else "", package.version if package else "", state)
    owners: dict[tuple[str, str], str] = {}
    for each in loaded.registrations:
        if each.plugin not in rows:  # the kernel
            continue
        row, item = rows[each.plugin], each.item
        row.contributes.setdefault(each.hook.removeprefix("register_").replace("_", " "), []).append(
            label(item)
        )
        kind = "command" if isinstance(item, click.Command) else None
        if each.hook == "register_projections":
            kind = "projection"
        if kind and row.state == "selected":
            owner = owners.setdefault((kind, label(item)), row.name)
            if owner != row.name:
                row.state = "broken"
                row.error = f"Plugin {row.name!r} has a {kind} {item.name!r}, and so does {owner!r}."
    for name, failure in failures.items():
        rows[name].state, rows[name].error, rows[name].contributes = "broken", str(failure), {}
    return list(rows.values()), mistake


def slow_plugins(config: Config, selection: Selection) -> dict[str, float]:
    """The seconds that third-party plugins add to each start, if that is long. Call it before they load."""
    installed = installed_plugins()
    theirs = [name for name in selection.names if not installed[name].first_party]
    tables = {name for layer in config.layers for name in layer.values}
    lenient = evolve(selection, found=frozenset(installed), only_listed=True, withheld=())

    def seconds_to_load(*names: str) -> float:
        start = perf_counter()
        with quiet():
            PluginSet(evolve(lenient, names=names), tables=tables)
        return perf_counter() - start

    if theirs:  # ours first, so that nobody is blamed for what is imported anyway
        seconds_to_load(*(name for name in selection.names if name not in theirs))
    return {name: seconds for name in theirs if (seconds := seconds_to_load(name)) >= SLOW_SECONDS}


def label(item: object) -> str:
    if isinstance(item, Service):
        return item.protocol.__name__
    if isinstance(name := getattr(item, "name", None), str):
        return name
    return ", ".join(getattr(item, "backends", ())) or getattr(item, "__name__", type(item).__name__)
