"""Turning registrations into dependency-injector providers, once for each set of plugins."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, Protocol

from attrs import Factory, define, evolve, frozen
from dependency_injector import providers
from pydantic import BaseModel

from .._config.layers import Config
from ..errors import ConfigError, PluginError
from .calling import Registration
from .discovery import installed_plugins, is_base
from .injection import call_needs
from .loading import PluginSet
from .needs import Need, needs_of, plugin_of
from .service import Service


@define(eq=False)
class Component:
    """One node of the graph."""

    made_from: Any
    """A class, or a ready object."""
    plugin: str
    needs: dict[str, "Component"] = Factory(dict)
    """By constructor parameter."""
    call_needs: dict[str, "Component"] = Factory(dict)
    """What is injected into its methods, by "method.parameter"."""
    per_session: bool = False
    provider: "providers.Provider[Any] | None" = None
    """None for the kernel's own session objects, which each session brings."""
    borrowed: bool = False
    """Whether the program passed it in. It is then only handed on: never entered, closed or looked into."""

    @cached_property
    def kind(self) -> type:
        return _class_of(self.made_from)


class Tool(Protocol):
    """A tool that is made from a function says itself what it needs."""

    @property
    def service_needs(self) -> Sequence[Need]: ...

    def settings_needs(self) -> Sequence[Need]: ...


@frozen(kw_only=True)
class WiringRules:
    """What the layers above tell the container, through the kernel's plugin."""

    session_kinds: Collection[type]
    """The parts that each session brings."""
    methods_only: Collection[type]
    """Those that are built from the plugins' components, so that no constructor can take them."""
    tool_class: type[Tool]
    """A tool lives for the process, unless it takes something of a session."""
    check_settings: Callable[[Config], None]
    """Refuses a mistake in the tables that belong to no plugin."""
    to_enter: Callable[["Container", Component, object], object]
    """What to enter for a component's instance: itself, or something that contains its failure."""


@frozen
class _Offer:
    implementation: Any
    plugin: str
    rank: int


class Container:
    def __init__(
        self, plugins: PluginSet, config: Config, rules: WiringRules, objects: Mapping[type, object]
    ) -> None:
        """`objects` are the process's ready services. They win over any plugin's."""
        self._config = config
        self._plugins = plugins
        self._rules = rules
        self._offers: dict[type, _Offer] = {}
        self._by_class: dict[type, Component] = {}
        self.services = {kind: Component(kind, "kernel", per_session=True) for kind in rules.session_kinds}
        self.services |= {kind: _borrowed(value) for kind, value in objects.items()}
        self.hooks: dict[str, list[Component]] = {}
        for each in plugins.registrations:
            if each.hook in ("register_services", "register_state"):
                self._offer(each.item, each.plugin)
        for kind, offer in self._offers.items():
            self._find(Need("", kind, optional=False), offer.plugin, ())
        for each in plugins.registrations:
            if each.hook not in ("register_services", "register_state"):
                self.hooks.setdefault(each.hook, []).append(self._component(each.item, each.plugin, ()))
        for component in self.components:
            self._link_methods(component)

    def derive(self, objects: Mapping[type, object], added: Sequence[Registration]) -> "Container":
        """One with other values for some of its `objects`, and more registrations.

        Only the components that need one of those objects are declared again.
        """
        changed = {
            kind: value for kind, value in objects.items() if value is not self.services[kind].made_from
        }
        stale = {self.services[kind] for kind in changed}
        waiting = list(stale)
        while waiting:
            users = self.dependents[waiting.pop()] - stale
            stale |= users
            waiting += users
        other = copy(self)
        del other.dependents
        other._by_class = {kind: each for kind, each in self._by_class.items() if each not in stale}
        other.services = {kind: each for kind, each in self.services.items() if each not in stale}
        other.services |= {kind: _borrowed(value) for kind, value in changed.items()}
        for kind, each in self.services.items():
            if kind not in other.services:
                other._find(Need("", kind, optional=False), each.plugin, ())
        other.hooks = {
            hook: [other._component(c.made_from, c.plugin, ()) if c in stale else c for c in components]
            for hook, components in self.hooks.items()
        }
        for new in added:
            other.hooks.setdefault(new.hook, []).append(other._component(new.item, new.plugin, ()))
        for component in other.components:
            if component not in self.dependents:
                other._link_methods(component)
        return other

    @cached_property
    def dependents(self) -> dict[Component, set[Component]]:
        """Each component, with those whose constructors take it."""
        found: dict[Component, set[Component]] = {each: set() for each in self.components}
        for component in self.components:
            for needed in component.needs.values():
                found[needed].add(component)
        return found

    @property
    def components(self) -> list[Component]:
        registered = (component for group in self.hooks.values() for component in group)
        return list(dict.fromkeys([*self.services.values(), *registered]))

    @property
    def tables(self) -> list[tuple[str, type[BaseModel]]]:
        """The plugins' settings models, each with its table's name."""
        return [
            (each.plugin, kind)
            for kind, each in self.services.items()
            if each.plugin != "kernel" and issubclass(kind, BaseModel)
        ]

    def resolve(self, need: Need, user: Any) -> Component | None:
        """What to inject into a method of `user`, which no plugin need have registered."""
        if need.kind in self.services:
            return self.services[need.kind]
        found = self.offer_for(need, user)
        if found is None and not need.optional:
            raise self._unmet(need, plugin_of(user) or user.__name__, user)
        return found

    def offer_for(self, need: Need, user: Any) -> Component | None:
        """The same, but None where nothing provides it."""
        return self._find(need, plugin_of(user) or "", ())

    def to_enter(self, component: Component, instance: object) -> object:
        return self._rules.to_enter(self, component, instance)

    def shared_component(self, registration: Registration) -> Component:
        """An item of a plugin's own hook. A class lives for the process."""
        component = self._component(registration.item, registration.plugin, (), for_process=True)
        if component.per_session:
            problem = f"{component.kind.__name__} lives for a session, and the items of that hook cannot"
            raise PluginError(registration.plugin, f"cannot be wired in {registration.hook}(): {problem}.")
        return component

    def _offer(self, item: Any, plugin: str) -> None:
        service = item if isinstance(item, Service) else Service(_class_of(item), item)
        if service.when and not service.when(self._config):
            return
        earlier = self._offers.get(service.protocol)
        rank = 2 if service.when else int(not is_base(plugin))
        if earlier and earlier.rank == rank:
            name = service.protocol.__name__
            raise PluginError(
                plugin, f"offers the service {name}, and so does {earlier.plugin!r}. Deselect one."
            )
        if not earlier or rank > earlier.rank:
            in_memory = service.in_memory if self._plugins.in_memory else None
            self._offers[service.protocol] = _Offer(in_memory or service.implementation, plugin, rank)

    def _find(self, need: Need, plugin: str, path: tuple[type, ...]) -> Component | None:
        kind = need.kind
        if isinstance(kind, type) and kind not in self.services:
            offer = self._offers.get(kind)
            if offer and not (offer.implementation is kind and issubclass(kind, BaseModel)):
                self.services[kind] = self._component(offer.implementation, offer.plugin, path)
            elif issubclass(kind, BaseModel):
                owner = offer.plugin if offer else plugin_of(kind) or plugin
                if owner not in installed_plugins() and owner not in self._plugins.names:
                    return None
                self.services[kind] = _ready(self._table(owner, kind), owner)
            elif hasattr(kind, "lifetime") and _is_concrete(kind) and not need.optional:
                # So that a tool built by hand works without its plugin being selected.
                self.services[kind] = self._component(kind, plugin_of(kind) or plugin, path)
        return self.services.get(kind)

    def _table(self, plugin: str, model: type[BaseModel]) -> BaseModel:
        try:
            return self._config.table(plugin, model)
        except ConfigError as error:
            # Installing a plugin breaks nothing, but a mistake in what the user wrote is an error.
            written = any(plugin in layer.values for layer in self._config.layers)
            if written or plugin not in self._plugins.selection.found:
                raise
            raise PluginError(plugin, f"needs a [{plugin}] table in the settings. {error}") from error

    def _require(self, need: Need, plugin: str, user: Any, path: tuple[type, ...]) -> Component | None:
        found = self._find(need, plugin, path)
        if found is None and not need.optional:
            raise self._unmet(need, plugin, user)
        return found

    def _unmet(self, need: Need, plugin: str, user: Any) -> PluginError:
        where = f"the parameter {need.parameter!r} of {user.__name__}"
        if need.kind is None:
            return PluginError(plugin, f"cannot be wired: {where} has no annotation.")
        name, owner = getattr(need.kind, "__name__", need.kind), plugin_of(need.kind)
        hint = f" Select the plugin {owner!r}." if owner and owner not in self._plugins.names else ""
        return PluginError(plugin, f"cannot be wired: no plugin provides {name} for {where}.{hint}")

    def _component(
        self, item: Any, plugin: str, path: tuple[type, ...], *, for_process: bool = False
    ) -> Component:
        if not isinstance(item, type):
            return _ready(item, plugin)
        if item in self._by_class:
            return self._by_class[item]
        if item in path:
            cycle = " -> ".join(kind.__name__ for kind in (*path[path.index(item) :], item))
            raise PluginError(
                plugin, f"cannot be wired: {cycle} is a cycle. Let one of them listen on the bus."
            )
        component = Component(item, plugin)
        for need in _read(plugin, item, "__init__"):
            if found := self._require(need, plugin, item, (*path, item)):
                if found.kind in self._rules.methods_only:
                    name = found.kind.__name__
                    raise PluginError(
                        plugin, f"cannot be wired: only a method can take the {name}, not {item.__name__}()."
                    )
                component.needs[need.parameter] = found
        of_session = [name for name, needed in component.needs.items() if needed.per_session]
        stateless = issubclass(item, self._rules.tool_class) and not of_session
        lifetime = getattr(item, "lifetime", "process" if stateless or for_process else "session")
        if lifetime not in ("process", "session"):
            raise PluginError(
                plugin, f'gives {item.__name__} the lifetime {lifetime!r}. Use "process" or "session".'
            )
        if lifetime == "process" and of_session:
            raise PluginError(
                plugin,
                f"cannot be wired: {item.__name__} lives for the process, but its parameter "
                f"{of_session[0]!r} belongs to a session.",
            )
        component.per_session = lifetime == "session"
        shared = {name: needed.provider for name, needed in component.needs.items() if not needed.per_session}
        make: Any = providers.Factory if component.per_session else providers.ThreadSafeSingleton
        component.provider = make(item, **shared)
        self._by_class[item] = component
        return component

    def _link_methods(self, component: Component) -> None:
        if component.provider is None or component.borrowed:
            return
        user: Any = component.kind
        plugin = component.plugin
        methods = [name for name in ("invoke", "validate", "gather") if callable(getattr(user, name, None))]
        needs = [(method, need) for method in methods for need in _read(plugin, user, method)]
        tool = component.made_from
        if isinstance(tool, self._rules.tool_class):
            declared = [("invoke", need) for need in (*tool.service_needs, *tool.settings_needs())]
            if declared:
                user, needs = tool, declared
        is_programs_own = any(each.name == plugin for each in self._plugins.selection.objects)
        for method, need in needs:
            if is_programs_own and need.kind and not plugin_of(need.kind):
                need = evolve(need, optional=True)  # a run may bring it, and checks as it starts
            if found := self._require(need, plugin, user, ()):
                component.call_needs[f"{method}.{need.parameter}"] = found


def _class_of(item: object) -> type:
    return item if isinstance(item, type) else type(item)


def _ready(value: object, plugin: str) -> Component:
    return Component(value, plugin, provider=providers.Object(value))


def _borrowed(value: object) -> Component:
    return Component(value, "kernel", provider=providers.Object(value), borrowed=True)


def _is_concrete(kind: type) -> bool:
    return not getattr(kind, "_is_protocol", False) and not getattr(kind, "__abstractmethods__", None)


@lru_cache(maxsize=1024)
def _read(plugin: str, kind: type, method: str) -> list[Need]:
    function = getattr(kind, method)
    try:
        return needs_of(function) if method == "__init__" else call_needs(function)
    except NameError as error:
        raise PluginError(
            plugin, f"has an annotation in {kind.__name__}.{method} that does not resolve: {error}."
        ) from None
