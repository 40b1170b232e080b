"""Finding the provider of a backend."""

from collections.abc import Iterator

from minimal_agent.errors import ConfigError, PluginError, suggestion
from minimal_agent.llm import Endpoint, Provider
from minimal_agent.plugins import Runtime, installed_plugins, is_base, select


def find_provider(endpoint: Endpoint, runtime: Runtime | None) -> tuple[Provider, Runtime]:
    """Look among the selected plugins, then in the one that is named after the backend, then in the rest."""
    backend, known = endpoint.backend, set[str]()
    for candidate in _runtimes(backend, runtime or Runtime.shared()):
        components = candidate.container.hooks.get("register_providers", ())
        known.update(name for each in components for name in each.made_from.backends)
        serving = [
            (not is_base(each.plugin), candidate.build(each))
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
    others = [name for name, each in installed_plugins().items() if name == backend or not each.first_party]
    for name in sorted(others, key=lambda name: name != backend):
        if name not in tried:
            try:
                yield Runtime.shared(select([name, *first.plugins.selection.objects]), first.config)
            except PluginError:
                if name == backend:
                    raise
