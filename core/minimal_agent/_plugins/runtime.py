"""A set of plugins, loaded and wired, with the components that all its sessions share."""

from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from attrs import evolve

from .._config.current import Current
from .._config.kernel import KERNEL_KEYS, AgentSettings
from .._config.layers import Config
from .._config.trusted import user_dir
from .._storage.store import Store
from .._values.importing import importing
from ..errors import ConfigError, MinimalAgentError, PluginError
from .calling import Registration
from .container import Component, Container, WiringRules
from .discovery import installed_plugins, load_kernel
from .leftovers import check_keys
from .lifespan import Lifespan
from .loading import HOOKS, PluginSet
from .needs import Need
from .protection import is_protection
from .selection import Selection, select
from .service import check_service_keys

T = TypeVar("T")


class Runtime:
    """A set of plugins under one set of settings, with the components that live for the process."""

    @importing()
    def __init__(
        self,
        selection: Selection,
        config: Config,
        services: Mapping[type, object] | None = None,
        *,
        in_memory: bool = False,
    ) -> None:
        """`services` add to the plugins' own, or replace them. They stay the caller's to open and close."""
        check_service_keys(services or ())
        check_keys(config, selection.names)
        self.config = config
        self.overrides = services
        tables = {name for layer in config.layers for name in layer.values}
        hooks = [hook for hook in HOOKS if hook != "register_commands"]
        self.plugins = PluginSet(selection, hooks, tables, in_memory=in_memory)
        self._rules: WiringRules = load_kernel().wiring_rules()
        self.lifespan = Lifespan()
        self._built: dict[Component, Any] = {}
        self.current = Current(config, self._validate)
        own = {Runtime: self, Config: config, Current: self.current, PluginSet: self.plugins}
        objects = {**own, **(services or {})}
        while failure := self._wire(objects):
            self.plugins.skip(failure)
        self._check_tables()

    def _wire(self, objects: Mapping[type, object]) -> PluginError | None:
        """Build the container. If a plugin is in the way, return its failure."""
        try:
            self.container = Container(self.plugins, self.config, self._rules, objects)
        except PluginError as error:
            return error
        return self._build_found()

    def _build_found(self) -> PluginError | None:
        """Construct the process-wide components of plugins that were merely found, while they can be skipped.

        One that protects stops the start. Any other failure is left to show where the component is needed.
        """
        found = self.plugins.selection.found
        skippable = found and found - self._protecting()
        own = [each for each in self.container.components if each.plugin in found]
        for component in _with_needs(each for each in own if not each.per_session):
            try:
                construct(component, {})
            except MinimalAgentError as error:
                name = component.plugin
                if name not in found:
                    return None
                if name not in skippable:
                    raise
                if isinstance(error, PluginError) and error.plugin == name:
                    return error
                has_table = any(name in layer.values for layer in self.config.layers)
                if has_table and not isinstance(error, PluginError):
                    return None  # a mistake in what the user wrote is an error, and no reason to skip
                return PluginError(name, f"failed to build {component.kind.__name__}: {error}")
        return None

    def _protecting(self) -> set[str]:
        """The plugins that have a protection, such as a guard or a gate, or something that one uses."""
        protective = [
            each
            for hook, components in self.container.hooks.items()
            for each in components
            if is_protection(hook, each.made_from)
        ]
        return {each.plugin for each in _with_needs(protective)}.intersection(self.plugins.names)

    def _validate(self, config: Config) -> None:
        check_keys(config, self.plugins.selection.names)
        config.table("", AgentSettings)
        self._rules.check_settings(config)
        for name, model in self.container.tables:
            config.table(name, model)

    def _check_tables(self) -> None:
        """Refuse a table that its plugin has nothing to read with."""
        whole = self.container.services[Config]
        readers = {
            each.plugin
            for each in self.container.components
            if whole in (*each.needs.values(), *each.call_needs.values())
        }
        readers |= {name for name, _ in self.container.tables}
        readers |= self.plugins.selection.protective | KERNEL_KEYS
        for layer in self.config.layers:
            for name in set(self.plugins.names) - readers:
                if layer.values.get(name):
                    raise ConfigError(f"{layer.name}: the plugin {name!r} has no settings. Remove [{name}].")

    @classmethod
    def shared(cls, selection: Selection | None = None, config: Config | None = None) -> "Runtime":
        """One runtime for all who ask with equal plugins and settings. The default is the `base` set."""
        selection, config = selection or select(()), config or Config.load()
        return _find_or_make(selection, config, None, None)

    @classmethod
    def template(
        cls, selection: Selection, config: Config, kinds: Iterable[type], memory: Store | None
    ) -> "Runtime":
        """One to derive others from, which has only placeholders for the services of these types.

        With the `memory` that their sessions are in, it is for the agents on that store.
        """
        return _find_or_make(selection, config, frozenset(kinds), memory)

    def build(self, component: Component) -> Any:
        """A process-wide component."""
        if component not in self._built:
            for needed in component.needs.values():
                self.build(needed)
            self._built[component] = construct(component, {})
            if not component.borrowed:
                self.lifespan.add(self.container.to_enter(component, self._built[component]))
        return self._built[component]

    def shared_components(self, hook: str) -> list[tuple[str, Any]]:
        """What was registered with a hook and needs no session, each with its plugin's name."""
        return [(c.plugin, self.build(c)) for c in self.container.hooks.get(hook, ()) if not c.per_session]

    def components(self, hook: str) -> list[Any]:
        """The items of a hook that a plugin specified. Each class is built once, from its annotations.

        Ask in a constructor, and they are entered before what asks. Later, await `lifespan.enter()` too.
        """
        return [self.build(self.container.shared_component(each)) for each in self.registered(hook)]

    def registered(self, hook: str) -> list[Registration]:
        """The same items as they were returned, each with its `plugin` and its `item`."""
        if hook not in self._registered:
            loaded = evolve(self.plugins.selection, names=tuple(self.plugins.names))
            tables = {name for layer in self.config.layers for name in layer.values}
            self._registered[hook] = PluginSet(loaded, [hook], tables).registrations
        return self._registered[hook]

    @cached_property
    def _registered(self) -> dict[str, list[Registration]]:
        return {}

    def service(self, kind: type[T]) -> T:
        """A process-wide service or a plugin's settings, for a command or an embedder."""
        component = self.container.resolve(Need("kind", kind, optional=True), kind)
        if component is None or component.per_session:
            raise ConfigError(f"None of the selected plugins provides a process-wide {kind.__name__}.")
        service: T = self.build(component)
        return service

    async def aclose(self) -> None:
        """Close the components that are open on this event loop."""
        await self.lifespan.aclose()


def _find_or_make(
    selection: Selection, config: Config, kinds: frozenset[type] | None, memory: Store | None
) -> Runtime:
    entries = tuple(each.entry.value for each in installed_plugins().values())
    settings = (repr(config.layers), config.workspace, config.agent, user_dir())
    key = (selection, settings, entries, kinds, id(memory))
    runtime = _shared.get(key)
    if runtime is None:
        services: dict[type, object] = dict.fromkeys(kinds or (), object())
        if memory:
            services[Store] = memory
        runtime = _shared[key] = Runtime(selection, config, services or None, in_memory=bool(memory))
        if not selection.objects and not memory:
            _newest.append(runtime)
    return runtime


def _with_needs(components: Iterable[Component]) -> list[Component]:
    """Each after those that it needs."""
    ordered: dict[Component, None] = {}

    def visit(component: Component) -> None:
        if component not in ordered:
            for needed in component.needs.values():
                visit(needed)
            ordered[component] = None

    for component in components:
        visit(component)
    return list(ordered)


def construct(component: Component, of_session: Mapping[str, object]) -> Any:
    assert component.provider is not None
    try:
        return component.provider(**of_session)
    except MinimalAgentError:
        raise
    except Exception as error:
        cause = f"failed to build {component.kind.__name__}: {type(error).__name__}: {error}"
        raise PluginError(component.plugin, f"{cause.rstrip('.')}.") from error


_shared: "WeakValueDictionary[object, Runtime]" = WeakValueDictionary()
_newest: deque[Runtime] = deque(maxlen=4)
"""These outlive their agents, so that an agent that is made for each request finds its runtime."""
