"""Keeping apart the recordings of servers that have a model of the same name."""

import json
from pathlib import Path

from yarl import URL

from minimal_agent import ConfigError
from minimal_agent.llm import Endpoint
from minimal_agent_plugins.models.api import CLOUDS

from .recordings import Description, read
from .sameness import digest

_AT_A_USUAL_PORT = ("ollama", "vllm", "llamacpp")


def server_of(at: Endpoint) -> str:
    """A hash of the address, less the login and the query, which may hold a credential."""
    given = str(at.client.base_url) if at.client else at.base_url or ""
    url = URL(given)
    return digest(json.dumps([url.host, url.port, url.path.rstrip("/")]))[:8]


def may_use_any(at: Endpoint, *, offline: bool) -> bool:
    """Whether no server is meant, as in a CI job that has the recordings and neither address nor key."""
    if at.base_url or at.client:
        return False
    has_credential = at.api_key or at.key_function or at.auth or at.backend in CLOUDS
    return offline or not (has_credential or at.backend in _AT_A_USUAL_PORT)


def description_for(stem: Path, server: str, *, or_any: bool) -> Path:
    """The file that describes a model on this server, whether or not it exists yet."""
    paths = sorted(stem.parent.glob(f"{stem.name}*.json"))
    recorded = {known.server: path for path in paths if (known := read(path, Description))}
    if found := recorded.get(server) or recorded.get(None):
        return found
    if or_any and len(recorded) > 1:
        raise ConfigError(
            f"This model was recorded at several addresses, and none is set. Set base_url, or delete all "
            f"but one of {', '.join(map(str, paths))}."
        )
    return paths[0] if or_any and recorded else stem.with_name(f"{stem.name}-{server}.json")
