"""Each effective setting, with the layer that decided it."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from minimal_agent import ConfigError, Settings
from minimal_agent.cli import quiet
from minimal_agent.config import SECRET_NAME, AgentSettings, Config, variables
from minimal_agent.plugins import Runtime
from minimal_agent_plugins.models.api import LLMSettings, with_environment

MASK = "********"
# Where secrets are passed on under names of the user's choosing.
_OPAQUE = re.compile(r"headers|env|webhook|^url$", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)|(?<=[?&])([^=&\s]+=)[^&\s]+")

Path = tuple[str, ...]


class Setting(NamedTuple):
    key: str
    value: Any
    layer: str


def explain(runtime: Runtime) -> list[Setting]:
    config = with_environment(runtime.config)
    known = variables()
    secrets = sorted(
        (v for name, v in known.items() if SECRET_NAME.search(name) and len(v) > 3), key=len, reverse=True
    )
    rows = []
    kernel: list[tuple[str, type[BaseModel]]] = [("", AgentSettings), ("llm", LLMSettings)]
    for name, model in kernel + runtime.container.tables:
        for path, value in _values(config, name, model).items():
            rows.append(
                Setting(".".join(path), _masked(path, value, secrets), _layer(config, name, model, path))
            )
    for name in Settings.model_fields:
        if name in known and re.search("KEY|URL", name):
            layer = "environment" if os.environ.get(name, "").strip() else ".env"
            rows.append(Setting(name, _masked((name,), known[name], secrets), layer))
    return rows


def _values(config: Config, name: str, model: type[BaseModel]) -> dict[Path, Any]:
    return dict(
        _flatten((name,) if name else (), config.table(name, model).model_dump(mode="json", by_alias=True))
    )


def _flatten(path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flatten((*path, key), item)
    elif path:
        yield path, value


def _layer(config: Config, name: str, model: type[BaseModel], path: Path) -> str:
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


def _masked(path: Path, value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked((*path, key), item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(path, item, secrets) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if SECRET_NAME.search(path[-1]) or any(_OPAQUE.search(part) for part in path[1:-1]):
        return MASK
    for secret in secrets:
        value = value.replace(secret, MASK)
    if _OPAQUE.search(path[-1]):
        value = re.sub(r"(://[^/]+/).+", rf"\1{MASK}", value)
    return _IN_URL.sub(lambda match: f"{match[1] or ''}{MASK}", value)
