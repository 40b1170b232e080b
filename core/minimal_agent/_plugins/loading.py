"""Importing the selected plugins, each whole or not at all."""

import logging
from collections.abc import Collection, Sequence
from copy import copy
from typing import Any, Protocol

from attrs import evolve

from .._values.importing import importing
from ..errors import PluginError
from .calling import Hooks, Registration, blaming, printing_to_stderr
from .discovery import KERNEL, Installed, installed_plugins, is_base, load_kernel
from .markers import API_VERSION
from .protection import (
    GUARDS,
    PROTECTIVE_HOOKS,
    check_near_misses,
    is_kept_as_protection,
    is_protection,
    may_protect,
    protected_before,
    remember,
)
from .selection import Selection
from .versions import check_version


class _Kernel(Protocol):
    HOOKS: tuple[str, ...]

    def check(self, registrations: Sequence[Registration], unique_names: bool) -> None: ...


_kernel: _Kernel = load_kernel()
HOOKS = _kernel.HOOKS


class PluginSet:
    """The plugins that loaded, and what they registered."""

    @importing()
    def __init__(
        self,
        selection: Selection,
        hooks: Collection[str] = HOOKS,
        tables: Collection[str] | None = None,
        *,
        in_memory: bool = False,
    ) -> None:
        """Only `hooks` are called, since a hook imports what it registers.

        Given the settings' `tables`, a plugin that says `dormant = True` registers nothing without its own.
        """
        self.selection = selection
        self.in_memory = in_memory
        """Whether they are for an agent that writes no file."""
        self.names: list[str] = []
        self.registrations: list[Registration] = []
        self.skipped: dict[str, PluginError] = {}
        self._installed = installed_plugins()
        self._tables = tables
        self._wanted_hooks = hooks
        self._requires: dict[str, Sequence[str]] = {}
        self._modules = {each.name: each.plugin for each in selection.objects}
        self._for_agents = GUARDS in hooks
        if self._for_agents and selection.withheld:
            self._keep_withheld_protections()
        for name in self.selection.names:
            try:
                self._load(name, ())
            except PluginError as error:
                self._drop(error, name)
        self._register()
        if self._for_agents and not in_memory:
            self._remember_protections()

    def collect(self, hook: str) -> list[Any]:
        """What the plugins register for a hook that one of them specified, in their order."""
        return [each.item for each in self._hooks.call(hook)]

    def adding_last(self, plugin: object, hook: str, items: Sequence[object]) -> "PluginSet | None":
        """These and one more, whose one `trylast` hook returns the items. No other hook is called again.

        None if a plugin has a say in that hook's order, so that they must all be loaded together.
        """
        if self._hooks.is_reordered(hook):
            return None
        other = copy(self)
        other.selection = self.selection.adding(plugin)
        name = other.selection.names[-1]
        added = [Registration(name, hook, item) for item in items]
        _kernel.check(added, unique_names=False)
        other.names, other.registrations = [*self.names, name], [*self.registrations, *added]
        return other

    def skip(self, error: PluginError) -> None:
        """Drop a failed plugin that was merely found, and those that need it.

        Raise if one of them was asked for, or protects.
        """
        if error.plugin not in self.names:
            raise error
        self._drop(error, error.plugin)
        self._register()  # from the start, since the plugin may have wrapped others

    def _register(self) -> None:
        try:
            self.registrations = self._call_hooks()
        except PluginError as error:
            self.skip(error)

    def _call_hooks(self) -> list[Registration]:
        plugins = {name: self._modules[name] for name in self.names}
        self._hooks = Hooks({KERNEL: _kernel, **plugins})
        for name, plugin in plugins.items():
            self._hooks.check_names(name, plugin, HOOKS)
            check_near_misses(name, plugin, self._hooks.specified)
        for each in self.selection.objects:
            if each.name in plugins and not self._hooks.is_implemented_by(each.plugin):
                raise PluginError(each.name, "has no hook. Return what it adds from a @hookimpl function.")
        dormant = [plugins[name] for name in plugins if self._is_dormant(name)]
        protective = self.selection.protective
        limited = [plugins[name] for name in plugins if name in protective]
        made: list[Registration] = []
        for hook in self._wanted_hooks:
            made += self._hooks.call(hook, dormant if hook in PROTECTIVE_HOOKS else dormant + limited)
        made = [each for each in made if each.plugin not in protective or is_kept_as_protection(each)]
        if self._for_agents:
            _kernel.check(made, unique_names=not self.selection.only_listed)
        return made

    def _drop(self, error: PluginError, name: str) -> None:
        if name not in self.selection.found:
            raise error
        if name in self.skipped:
            return
        dependents = [other for other in self.names if name in self._requires[other]]
        if self._for_agents and not self.selection.only_listed:
            self._refuse_to_lose(name, dependents, error)
        logging.getLogger("minimal_agent").warning("%s It is skipped.", error)
        self.skipped[name] = error
        if name in self.names:
            self.names.remove(name)
        for other in dependents:
            self._drop(PluginError(other, f"requires {name!r}, which failed to load."), other)

    def _refuse_to_lose(self, name: str, dependents: list[str], error: PluginError) -> None:
        if name not in self._modules and name in (self._tables or ()):
            raise error  # nothing can say what it does, and its table shows that it is relied on
        for each in (name, *dependents):
            if self._protects(each):
                lost = "It protects you" if each == error.plugin else f"The protections of {each!r} need it"
                raise PluginError(
                    error.plugin,
                    f"{error.cause} {lost}, so nothing runs until it is mended. To go on without that "
                    f"protection, pass --plugins=-{each}, or run: minimal-agent plugins uninstall {each}",
                ) from error

    def _protects(self, name: str) -> bool:
        if self._is_dormant(name):
            return False
        with printing_to_stderr():
            return protected_before(name) or may_protect(self._modules.get(name))

    def _keep_withheld_protections(self) -> None:
        """Only a plugin's own hooks can say whether it protects, so each is imported."""
        kept: list[str] = []
        for name in self.selection.withheld:
            try:
                self._import(name)
            except PluginError as error:
                self._drop(error, name)
            if name not in self.skipped and (is_base(name) or self._protects(name)):
                kept.append(name)
        for name in self.selection.excluded.intersection(kept):
            logging.getLogger("minimal_agent").warning(
                "The protections of %r stay on, because the file that deselects it is not trusted. "
                "Read the file, then run: minimal-agent trust",
                name,
            )
        for name in kept:  # it grows, by what they need
            needed = _requirements(name, self._modules[name])
            kept += [other for other in needed if other in self.selection.withheld and other not in kept]
        self.selection = evolve(
            self.selection,
            names=(*self.selection.names, *kept),
            excluded=self.selection.excluded.difference(kept),
            protective=self.selection.protective.union(kept),
            withheld=(),
        )

    def _remember_protections(self) -> None:
        protecting = {each.plugin for each in self.registrations if is_protection(each.hook, each.item)}
        for name, installed in self._installed.items():
            if name in self.names and not installed.first_party and not self._is_dormant(name):
                remember(name, name in protecting)

    def _load(self, name: str, needed_by: tuple[str, ...]) -> None:
        if name in self.names:
            return
        if name in self.skipped:
            raise self.skipped[name]
        for plugin, versions in self.selection.ranges:
            if plugin == name:
                check_version(name, versions, self._installed.get(name))
        module = self._import(name)
        needed = getattr(module, "api_version", API_VERSION)
        if needed != API_VERSION:
            raise PluginError(name, f"needs hook API version {needed!r}, and this is version {API_VERSION}.")
        self._requires[name] = _requirements(name, module)
        for other in self._requires[name]:
            if other in (*needed_by, name):
                raise PluginError(
                    name, f"is in a cycle of requirements: {' -> '.join((*needed_by, name, other))}."
                )
            if other not in self._modules and other not in self._installed:
                raise PluginError(name, f"requires the plugin {other!r}, which is not installed.")
            if other in self.selection.excluded:
                raise PluginError(
                    name, f"requires the plugin {other!r}, which is deselected. Leave out both, or neither."
                )
            self._load(other, (*needed_by, name))
        self.names.append(name)

    def _import(self, name: str) -> object:
        if name not in self._modules:
            self._modules[name] = _import(self._installed[name])
        return self._modules[name]

    def _is_dormant(self, name: str) -> bool:
        dormant = getattr(self._modules.get(name), "dormant", False)
        return bool(dormant) and self._tables is not None and name not in self._tables


def _import(plugin: Installed) -> object:
    name = plugin.name
    if name == KERNEL:
        raise PluginError(name, "has the name of the built-in plugin. Rename its entry point.")
    if plugin.rivals:
        owners = ", ".join(entry.dist.name for entry in (plugin.entry, *plugin.rivals) if entry.dist)
        if not plugin.first_party:
            raise PluginError(name, f"is offered by several distributions: {owners}. Uninstall all but one.")
        logging.getLogger("minimal_agent").warning(
            "Plugin %r is offered by %s. The first is used.", name, owners
        )
    with blaming(name, "on import"):
        return plugin.entry.load()


def _requirements(name: str, module: object) -> list[str]:
    requires = getattr(module, "requires", ())
    names = [requires] if isinstance(requires, str) else requires
    if not isinstance(names, list | tuple) or not all(isinstance(each, str) for each in names):
        raise PluginError(name, f"has requires = {requires!r}. Give a list of plugins' names.")
    return [each.lower() for each in names]
