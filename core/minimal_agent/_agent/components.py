"""The plugins, middleware and services that an agent is made with."""

import logging
from collections.abc import Mapping, Sequence

from attrs import frozen

from .._config.kernel import AgentSettings
from .._config.layers import Config
from .._plugins.derived import DerivedRuntime
from .._plugins.discovery import installed_plugins
from .._plugins.leftovers import check_required_selected
from .._plugins.markers import hookimpl
from .._plugins.runtime import Runtime
from .._plugins.selection import Selection, select_configured, select_named
from .._storage.store import Store
from .hookspecs import Middlewares
from .manager import SessionManager


def build_runtime(
    config: Config,
    given: Config,
    plugins: Sequence[object] | Selection | None,
    middleware: Middlewares,
    services: Mapping[type, object] | None,
    sessions: SessionManager | None = None,
) -> Runtime:
    """`given` is the part of `config` that the caller gave. Only that can stand in for `plugins`."""
    configured = (
        bool(middleware or given.layers) or given is config or plugins is not None or services is not None
    )
    if plugins is None and given.origin("plugins"):
        plugins = select_configured(config) if given is config else config.table("", AgentSettings).plugins
    if not isinstance(plugins, Selection):
        plugins = select_named(config, plugins.split(",") if isinstance(plugins, str) else plugins or ())
    if given is not config:
        check_required_selected(given, plugins)
        _warn_of_unused_tables(given, plugins)
    if sessions and sessions._store and sessions._store.in_memory:
        services = {**(services or {}), Store: sessions._store}
    if services or middleware:
        runtime = _runtime_with(plugins, config, GivenMiddleware(tuple(middleware)), services)
    else:
        runtime = Runtime.shared(plugins, config)
    if sessions and isinstance(runtime, DerivedRuntime) and runtime.derived_from not in sessions._templates:
        sessions._templates.append(runtime.derived_from)
    if configured:
        runtime.current.reload_now(None if given is config else config)
    return runtime


def _warn_of_unused_tables(given: Config, selection: Selection) -> None:
    """To select the plugin instead would give an agent tools that its program never asked for."""
    for name in given.flags:
        if name not in (*selection.names, *selection.excluded) and name in installed_plugins():
            logging.getLogger("minimal_agent").warning(
                'config= has settings for the plugin "%s", which this agent does not load. '
                'To use them, add "%s" to plugins=[...].',
                name,
                name,
            )


def _runtime_with(
    selection: Selection, config: Config, given: "GivenMiddleware", services: Mapping[type, object] | None
) -> Runtime:
    store = (services or {}).get(Store)
    memory = store if isinstance(store, Store) and store.in_memory else None
    # Plugins that were merely found are constructed as they load, so they need the real services.
    if not selection.found:
        template = Runtime.template(selection, config, services or (), memory)
        plugins = (
            template.plugins.adding_last(given, "register_middleware", given.items)
            if given.items
            else template.plugins
        )
        if plugins:
            return DerivedRuntime(template, plugins, services)
    return Runtime(
        selection.adding(given) if given.items else selection, config, services, in_memory=bool(memory)
    )


@frozen
class GivenMiddleware:
    """The plugin that `Agent(middleware=...)` stands for."""

    name = "middleware="
    items: Middlewares

    # Inside the plugins' middleware, so that it sees the provider's own errors.
    @hookimpl(trylast=True)
    def register_middleware(self) -> Middlewares:
        return self.items
