"""What the settings need installed, besides the plugins."""

import json
import re
import sys
from collections.abc import Iterator
from importlib.metadata import distributions, packages_distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from minimal_agent.config import Config, variables
from minimal_agent.errors import describe_error
from minimal_agent.plugins import Selection, installed_plugins
from minimal_agent_plugins._shared.log import log

from .packages import our_extras

_BACKENDS = ("azure", "bedrock", "local", "vertex")
_EXTRA_OF_TABLE = {"ag_ui": "a2a", "mcp_server": "mcp", "pipelines": "automation", "triggers": "automation"}


def needed_extras(config: Config, selection: Selection) -> set[str]:
    """The installed extras of minimal-agent that the settings use."""
    used = {"web"} & set(selection.names)
    backends = [variables().get("LLM_BACKEND", "")]
    for name, table in _tables(config):
        used.add(_EXTRA_OF_TABLE.get(name, name))
        if name in ("llm", "model"):
            backends += re.findall(r'"(\w+)[:"]', json.dumps(table, default=str))
        elif name == "otel" and isinstance(table, dict) and table.get("protocol") == "grpc":
            used.add("otel-grpc")
        elif name == "plugins" and isinstance(table, list):
            used.update(_EXTRA_OF_TABLE.get(each, each) for each in selection.names if each in table)
    used.update(each for each in backends if each in _BACKENDS)
    if Path(".mcp.json").exists():
        used.add("mcp")
    return used & set(our_extras())


def bridged_packages(config: Config, selection: Selection) -> set[str]:
    """The distributions that each `[BRIDGE.tools.NAME]` loads. It warns of a module that none provides."""
    modules = dict(_bridged_modules(config, selection))
    providers = packages_distributions() if modules else {}
    found: set[str] = set()
    for module, label in modules.items():
        top = re.split(r"[.:]", module.strip())[0]
        names = providers.get(top) or _editable_providers(top)
        if not names and top not in sys.stdlib_module_names:
            log.warning(
                "%s imports %r, which no installed package provides, so it is not pinned. "
                "Install it as a package, or put it on PYTHONPATH wherever the agent runs.",
                label,
                top,
            )
        found.update(map(canonicalize_name, names))
    return found


def _tables(config: Config) -> Iterator[tuple[str, Any]]:
    """Those of every layer and every agent, since one environment serves them all."""
    for layer in config.layers:
        for values in (layer.values, *layer.values.get("agents", {}).values()):
            yield from ((name.lower(), table) for name, table in values.items())


def _bridged_modules(config: Config, selection: Selection) -> Iterator[tuple[str, str]]:
    for bridge, table in _tables(config):
        entries = table.get("tools") if isinstance(table, dict) else None
        if not isinstance(entries, dict) or bridge in selection.excluded:
            continue
        for name, entry in entries.items():
            label = f"[{bridge}.tools.{name}]"
            try:
                yield from ((module, label) for module in _modules_of(bridge, name, entry))
            except Exception as error:
                log.warning("What %s needs is not pinned: %s", label, describe_error(error))


def _modules_of(bridge: str, name: str, entry: Any) -> list[str]:
    if not isinstance(entry, dict):
        return []
    if isinstance(entry.get("object"), str):
        return [entry["object"]]
    plugin = installed_plugins().get(bridge)
    ask = getattr(plugin.entry.load(), "needed_modules", None) if plugin else None
    return list(ask(name, entry)) if ask else []


def _editable_providers(module: str) -> list[str]:
    """An editable package may list no module, only a `.pth` file with the folder that they are in."""
    spec = find_spec(module) if module.isidentifier() else None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    folders = {Path(place).parent for place in places if place}
    return [
        package.name
        for package in distributions()
        for file in package.files or ()
        if file.suffix == ".pth" and folders & set(map(Path, file.read_text().splitlines()))
    ]
