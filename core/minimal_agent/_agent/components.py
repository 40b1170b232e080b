"""The plugins, middleware and services that an agent is made with."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from .._config.kernel import AgentSettings
from .._config.layers import Config
from .._plugins.markers import hookimpl
from .._plugins.runtime import Runtime
from .._plugins.selection import Selection, select_configured, select_named
from .hookspecs import Middlewares


def build_runtime(
    config: Config,
    given: Config,
    plugins: Sequence[object] | Selection | None,
    middleware: Middlewares,
    services: Mapping[type, object] | None,
) -> Runtime:
    """`given` is the part of `config` that the caller gave. Only that can stand in for `plugins`."""
    if plugins is None and given.origin("plugins"):
        plugins = select_configured(config) if given is config else config.table("", AgentSettings).plugins
    if not isinstance(plugins, Selection):
        plugins = select_named(config, plugins.split(",") if isinstance(plugins, str) else plugins or ())
    if middleware:
        plugins = plugins.adding(GivenMiddleware(tuple(middleware)))
    return Runtime(plugins, config, services) if services else Runtime.shared(plugins, config)


@frozen
class GivenMiddleware:
    """The plugin that `Agent(middleware=...)` stands for."""

    name = "middleware="
    items: Middlewares

    # Inside the plugins' middleware, so that it sees the provider's own errors.
    @hookimpl(trylast=True)
    def register_middleware(self) -> Middlewares:
        return self.items
