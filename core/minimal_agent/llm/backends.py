"""Finding the provider of a backend."""

from collections.abc import Iterator

from ..errors import ConfigError, PluginError, suggestion
from ..plugins.discovery import installed_plugins
from ..plugins.runtime import Runtime
from ..plugins.selection import BASE, select
from .provider import Provider


def find_provider(backend: str, runtime: Runtime | None) -> tuple[Provider, Runtime]:
    """Look among the selected plugins, then import only those that can have a provider."""
    known: set[str] = set()
    for candidate in _runtimes(backend, runtime or Runtime.shared()):
        components = candidate.container.hooks.get("register_providers", ())
        for component in sorted(components, key=lambda each: each.plugin in BASE):
            if backend in component.made_from.backends:
                return candidate.build(component), candidate
            known.update(component.made_from.backends)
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
