"""Finding the provider of a backend."""

from collections.abc import Iterator

from .._plugins.discovery import installed_plugins
from .._plugins.runtime import Runtime
from .._plugins.selection import BASE, select
from .._values.provider import Endpoint, Provider
from ..errors import ConfigError, PluginError, suggestion


def find_provider(endpoint: Endpoint, runtime: Runtime | None) -> tuple[Provider, Runtime]:
    """Look among the selected plugins, then import only those that can have a provider."""
    backend, known = endpoint.backend, set[str]()
    for candidate in _runtimes(backend, runtime or Runtime.shared()):
        components = candidate.container.hooks.get("register_providers", ())
        known.update(name for each in components for name in each.made_from.backends)
        serving = [
            (each.plugin not in BASE, candidate.build(each))
            for each in components
            if backend in each.made_from.backends
        ]
        if willing := [pair for pair in serving if pair[1].rank(endpoint)]:
            return max(willing, key=lambda pair: (pair[0], pair[1].rank(endpoint)))[1], candidate
    if backend in known:
        raise ConfigError(f"No selected plugin serves the backend {backend!r} with api = {endpoint.api!r}.")
    raise ConfigError(
        f"No selected plugin serves the backend {backend!r}. {suggestion(backend, map(str, known))}"
    )


def _runtimes(backend: str, first: Runtime) -> Iterator[Runtime]:
    yield first
    tried = {*first.plugins.names, *first.plugins.selection.excluded}
    for name, plugin in sorted(installed_plugins().items(), key=lambda item: item[0] != backend):
        if name not in tried and (name == backend or b"register_providers" in (plugin.source() or b"")):
            try:
                yield Runtime.shared(select([name]), first.config)
            except PluginError:
                if name == backend:
                    raise
