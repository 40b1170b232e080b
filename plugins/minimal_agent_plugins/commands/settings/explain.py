"""Each effective setting, with the layer that decided it."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from minimal_agent import ConfigError, Settings
from minimal_agent.cli import quiet
from minimal_agent.config import AgentSettings, Config, variables
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.masking import masked, secret_values
from minimal_agent_plugins.models.api import LLMSettings, with_environment

KeyPath = tuple[str, ...]


class Setting(NamedTuple):
    key: str
    value: Any
    layer: str


def explain(runtime: Runtime) -> list[Setting]:
    config = with_environment(runtime.config)
    known = variables()
    secrets = secret_values()
    rows = []
    kernel: list[tuple[str, type[BaseModel]]] = [("", AgentSettings), ("llm", LLMSettings)]
    for name, model in kernel + runtime.container.tables:
        for path, value in _values(config, name, model).items():
            rows.append(
                Setting(".".join(path), masked(path, value, secrets), _layer(config, name, model, path))
            )
    for name in Settings.model_fields:
        if name in known and re.search("KEY|URL", name):
            layer = "environment" if os.environ.get(name, "").strip() else ".env"
            rows.append(Setting(name, masked((name,), known[name], secrets), layer))
    return rows


def _values(config: Config, name: str, model: type[BaseModel]) -> dict[KeyPath, Any]:
    return dict(
        _flatten((name,) if name else (), config.table(name, model).model_dump(mode="json", by_alias=True))
    )


def _flatten(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flatten((*path, key), item)
    elif path:
        yield path, value


def _layer(config: Config, name: str, model: type[BaseModel], path: KeyPath) -> str:
    """The strongest layer that sets a key and is not overruled, as an untrusted one may be."""
    for index in reversed(range(len(config.layers))):
        layer = config.layers[index]
        if not Config([layer]).origin(*path):
            continue
        if layer.trusted and not layer.narrows:
            return layer.name
        try:
            with quiet():
                without, with_it = (
                    _values(Config(config.layers[:end]), name, model) for end in (index, index + 1)
                )
            if without.get(path) != with_it.get(path):
                return layer.name
        except ConfigError:  # the weaker layers are incomplete by themselves
            return layer.name
    return "default"
