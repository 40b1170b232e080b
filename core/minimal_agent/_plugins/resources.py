"""The folders of content that plugins bring, and the named agents in them."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from .._config.layers import Config, Layer, read_agents
from ..errors import ConfigError
from .discovery import installed_plugins
from .loading import PluginSet
from .selection import select_configured

RESOURCES = "register_resources"


@frozen
class ResourceFolder:
    """A folder that a plugin returned from `register_resources`."""

    plugin: str
    path: Path

    def skip(self, error: Exception) -> None:
        """Say that one of its files cannot be used. The user cannot mend it, so it stops nothing."""
        _warn_once(f"Some content of the plugin {self.plugin!r} is skipped. {error}")


def resource_folders(plugins: PluginSet) -> list[ResourceFolder]:
    """Those of the loaded plugins, in their order. Of two things with one name, the first is used."""
    return [
        ResourceFolder(each.plugin, Path(each.item).resolve())
        for each in plugins.registrations
        if each.hook == RESOURCES and isinstance(each.item, Path)
    ]


def configured_folders(config: Config, plugins: Sequence[object] | None = None) -> list[ResourceFolder]:
    """The same for the plugins that the settings select, where no runtime is at hand."""
    others = {name for name, each in installed_plugins().items() if not each.first_party}
    if not others and all(isinstance(each, str) for each in plugins or ()):
        return []
    logger, thread = logging.getLogger("minimal_agent"), threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_from_elsewhere)  # what is wrong with a plugin is said when it loads for use
    try:
        chosen = select_configured(config, plugins)
        chosen = evolve(chosen, found=frozenset(chosen.names))
        tables = {name for layer in config.layers for name in layer.values}
        return resource_folders(PluginSet(chosen, [RESOURCES], tables))
    finally:
        logger.removeFilter(is_from_elsewhere)


def packaged_agents(folders: Iterable[ResourceFolder]) -> dict[str, tuple[str, Layer]]:
    """By each agent's name: its plugin, and the `agents.toml` that defines it."""
    found: dict[str, tuple[str, Layer]] = {}
    for folder in folders:
        try:
            files = read_agents(folder.path / "agents.toml")
        except ConfigError as error:
            folder.skip(error)
            continue
        for name, file in files.items():
            if name in found:
                folder.skip(ConfigError(f"The plugin {found[name][0]!r} has an agent {name!r} too."))
            found.setdefault(name, (folder.plugin, file))
    return found


def load_config(
    workspace: Path | str | None = None,
    *,
    agent: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[object] | None = None,
) -> Config:
    """`Config.load`, where `agent` may also be one that a selected plugin brings."""
    packaged: dict[str, tuple[str, Layer]] = {}
    if agent and agent.lower() != "default":
        packaged = packaged_agents(configured_folders(Config.load(workspace, overrides=overrides), plugins))
    files = {name: file for name, (_, file) in packaged.items()}
    return Config.load(workspace, agent=agent, overrides=overrides, packaged=files)


@cache
def _warn_once(text: str) -> None:
    """Content is read again before each turn."""
    logging.getLogger("minimal_agent").warning("%s", text)
