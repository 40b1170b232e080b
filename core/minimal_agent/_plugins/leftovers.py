"""Tables in the settings whose plugin is not installed, or not selected."""

import logging
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from .._config.kernel import KERNEL_KEYS
from .._config.layers import Config
from ..errors import ConfigError
from .discovery import installed_plugins
from .protection import protected_before
from .selection import Selection, advice_for


def check_keys(config: Config, selected: Iterable[str]) -> None:
    """Refuse a top-level key that nothing would read, but only warn of a table that a plugin left behind."""
    known = {*KERNEL_KEYS, *installed_plugins(), *selected}
    left = set()
    for layer in config.layers:
        for name in sorted(layer.values.keys() - known):
            if protected_before(name):
                raise ConfigError(
                    f"{layer.name}: [{name}] is for a plugin that protected you, and is not installed. "
                    "Install it, or remove the table to go on without that protection."
                )
            if required := _required_table(name, layer.values[name]):
                raise ConfigError(
                    f"{layer.name}: [{required}] is required, but no plugin {name!r} is installed. "
                    + advice_for(name, known, config.workspace)
                )
            # One wrong letter makes more of a difference to a short name.
            is_misspelt = get_close_matches(name, known, 1, 0.75 if len(name) > 3 else 0.65)
            if isinstance(layer.values[name], Mapping) and layer.name != "flags" and not is_misspelt:
                left.add(name)
                logging.getLogger("minimal_agent").warning(
                    "%s: [%s] is ignored, because no plugin of that name is installed. "
                    "Install the plugin, or remove the table.",
                    layer.name,
                    name,
                )
    try:
        config.check_keys(known | left)
    except ConfigError as error:
        raise ConfigError(f"{error} If it is a plugin's table, install the plugin or remove it.") from None


def check_required_selected(config: Config, selection: Selection) -> None:
    """Refuse a required table whose plugin would not load, unless the selection removes it by name."""
    for layer in config.layers:
        for name in sorted(layer.values.keys() - {*selection.names, *selection.excluded}):
            if name in installed_plugins() and (required := _required_table(name, layer.values[name])):
                raise ConfigError(
                    f"{layer.name}: [{required}] is required, but the plugin {name!r} is not selected. "
                    f'Add "{name}" to the plugins, or "-{name}" to go without it.'
                )


def _required_table(name: str, table: object) -> str | None:
    """The name of the first table, this or one inside it, that says `required = true`."""
    if not isinstance(table, Mapping):
        return None
    if table.get("required") in (True, "true"):  # a variable gives text
        return name
    return next(filter(None, (_required_table(f"{name}.{key}", each) for key, each in table.items())), None)
