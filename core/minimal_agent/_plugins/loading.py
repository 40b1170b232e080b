"""Importing the selected plugins, each whole or not at all."""

import logging
import sys
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from contextvars import ContextVar
from typing import Any

import pluggy
from attrs import evolve, frozen

from ..errors import PluginError, suggestion
from .discovery import KERNEL, installed_plugins, load_kernel
from .markers import API_VERSION
from .protection import (
    GATES,
    GUARDS,
    PROJECTIONS,
    SERVICES,
    STEPS,
    is_protection,
    may_protect,
    meant_as_hooks,
    protected_before,
    remember,
)
from .selection import BASE, Selection

HOOKS = tuple(name for name in vars(load_kernel().hookspecs) if name.startswith("register_"))
_PROTECTIVE_HOOKS = (GUARDS, GATES, SERVICES, PROJECTIONS, STEPS, "register_state")

stdout_is_reserved = ContextVar("stdout_is_reserved", default=False)
"""Set by the command line, whose output programs read. What a plugin prints as it loads goes to stderr."""


@frozen
class Registration:
    plugin: str
    hook: str
    item: Any


class PluginSet:
    """The plugins that loaded, and what they registered."""

    def __init__(
        self, selection: Selection, hooks: Collection[str] = HOOKS, tables: Collection[str] | None = None
    ) -> None:
        """Only `hooks` are called, since a hook imports what it registers.

        Given the settings' `tables`, a plugin that says `dormant = True` registers nothing without its own.
        """
        self._tables = tables
        self.selection = selection
        self.names: list[str] = []
        self.registrations: list[Registration] = []
        self.skipped: dict[str, PluginError] = {}
        self._hooks = hooks
        self._requires: dict[str, Sequence[str]] = {}
        self._manager = pluggy.PluginManager("minimal_agent")
        self._manager.add_hookspecs(load_kernel().hookspecs)
        self._manager.register(load_kernel(), KERNEL)
        if SERVICES in hooks:
            self.registrations += self._call(KERNEL, SERVICES)
        self._modules: dict[str, object] = {}
        self._for_agents = GUARDS in hooks
        if self._for_agents and selection.withheld:
            self._keep_withheld_protections()
        for name in self.selection.names:
            try:
                self._load(name, ())
            except PluginError as error:
                self.skip(error, name)
        for name in list(self.names):
            try:
                self._check_hook_names(name)
            except PluginError as error:
                self.skip(error)
        if self._for_agents:
            self._check_and_remember()

    def skip(self, error: PluginError, name: str | None = None) -> None:
        """Drop a failed plugin that was merely found, and those that need it.

        Raise if one of them was asked for, or protects.
        """
        name = name or error.plugin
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
            self._manager.unregister(name=name)
            self.registrations = [each for each in self.registrations if each.plugin != name]
        for other in dependents:
            self.skip(PluginError(other, f"requires {name!r}, which failed to load."))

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
        with _aside():
            return protected_before(name) or may_protect(self._modules.get(name))

    def _keep_withheld_protections(self) -> None:
        """Only a plugin's own hooks can say whether it protects, so each is imported."""
        kept: list[str] = []
        for name in self.selection.withheld:
            try:
                self._import(name)
            except PluginError as error:
                self.skip(error)
            if name not in self.skipped and (name in BASE or self._protects(name)):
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

    def _check_and_remember(self) -> None:
        for each in list(self.registrations):
            try:
                load_kernel().check(each)
            except PluginError as error:
                self.skip(error)
        if not self.selection.only_listed:
            load_kernel().check_together(self.registrations)
        protecting = {each.plugin for each in self.registrations if is_protection(each.hook, each.item)}
        installed = installed_plugins()
        for name in self.names:
            if not installed[name].first_party and not self._is_dormant(name):
                remember(name, name in protecting)

    def collect(self, hook: str) -> list[Any]:
        """What the plugins register for a hook that one of them specified, in their order."""
        return [each.item for name in self.names for each in self._call(name, hook)]

    def _load(self, name: str, needed_by: tuple[str, ...]) -> None:
        if name in self.names:
            return
        if name in self.skipped:
            raise self.skipped[name]
        module = self._import(name)
        _check_version(name, module)
        self._requires[name] = _requirements(name, module)
        for other in self._requires[name]:
            if other in (*needed_by, name):
                raise PluginError(
                    name, f"is in a cycle of requirements: {' -> '.join((*needed_by, name, other))}."
                )
            if other not in installed_plugins():
                raise PluginError(name, f"requires the plugin {other!r}, which is not installed.")
            if other in self.selection.excluded:
                raise PluginError(
                    name, f"requires the plugin {other!r}, which is deselected. Leave out both, or neither."
                )
            self._load(other, (*needed_by, name))
        try:
            self._manager.register(module, name)
            made = [each for hook in self._hooks_of(name) for each in self._call(name, hook)]
            for each in self._call(name, "register_hookspecs"):
                self._manager.add_hookspecs(each.item)
        except Exception as error:
            if self._manager.has_plugin(name):
                self._manager.unregister(name=name)
            if isinstance(error, PluginError):
                raise
            raise PluginError(name, f"failed to register: {_describe(error)}") from error
        self.names.append(name)
        if name in self.selection.protective:
            made = [each for each in made if each.hook != STEPS or is_protection(each.hook, each.item)]
        self.registrations += [each for each in made if each.hook != "register_hookspecs"]

    def _import(self, name: str) -> object:
        if name not in self._modules:
            self._modules[name] = _import(name)
        return self._modules[name]

    def _is_dormant(self, name: str) -> bool:
        dormant = getattr(self._modules.get(name), "dormant", False)
        return bool(dormant) and self._tables is not None and name not in self._tables

    def _hooks_of(self, name: str) -> Iterable[str]:
        if self._is_dormant(name):
            return ()
        if name in self.selection.protective:
            return [hook for hook in _PROTECTIVE_HOOKS if hook in self._hooks]
        return self._hooks

    def _call(self, name: str, hook: str) -> list[Registration]:
        caller = getattr(self._manager.hook, hook, None)
        made = []
        for impl in caller.get_hookimpls() if caller else ():
            if impl.plugin_name != name:
                continue
            try:
                with _aside():
                    items = impl.function()
            except (Exception, SystemExit) as error:
                raise PluginError(name, f"failed in {hook}(): {_describe(error)}") from error
            if not isinstance(items, list | tuple | None):
                raise PluginError(name, f"returned {type(items).__name__} from {hook}(). Return a list.")
            made += [Registration(name, hook, item) for item in items or ()]
        return made

    def _check_hook_names(self, name: str) -> None:
        if name not in self.names:
            return
        module = self._manager.get_plugin(name)
        specified = [hook for hook, caller in vars(self._manager.hook).items() if caller.has_spec()]
        implemented = set()
        for caller in self._manager.get_hookcallers(module) or ():
            implemented.add(caller.name)
            optional = all(impl.optionalhook for impl in caller.get_hookimpls() if impl.plugin_name == name)
            if not caller.has_spec() and not optional:
                raise PluginError(
                    name, f"has an unknown hook {caller.name!r}. {suggestion(caller.name, specified)}"
                )
        for hook in HOOKS:
            if hook not in implemented and callable(getattr(module, hook, None)):
                raise PluginError(name, f"defines {hook}() without the @hookimpl decorator.")
        for written, hook, _ in meant_as_hooks(module):
            if hook in (GUARDS, GATES, PROJECTIONS) and written not in specified:
                raise PluginError(name, f"defines {written}(), which is no hook. Did you mean {hook!r}?")


def _import(name: str) -> Any:
    plugin = installed_plugins()[name]
    if plugin.rivals:
        owners = ", ".join(entry.dist.name for entry in (plugin.entry, *plugin.rivals) if entry.dist)
        if not plugin.first_party:
            raise PluginError(name, f"is offered by several distributions: {owners}. Uninstall all but one.")
        logging.getLogger("minimal_agent").warning(
            "Plugin %r is offered by %s. The first is used.", name, owners
        )
    try:
        with _aside():
            module = plugin.entry.load()
    except (Exception, SystemExit) as error:
        raise PluginError(name, f"failed on import: {_describe(error)}") from error
    return module


def _check_version(name: str, module: object) -> None:
    needed = getattr(module, "api_version", API_VERSION)
    if needed != API_VERSION:
        raise PluginError(
            name, f"needs hook API version {needed!r}, and this is version {API_VERSION}."
        )


def _requirements(name: str, module: object) -> list[str]:
    requires = getattr(module, "requires", ())
    names = [requires] if isinstance(requires, str) else requires
    if not isinstance(names, list | tuple) or not all(isinstance(each, str) for each in names):
        raise PluginError(name, f"has requires = {requires!r}. Give a list of plugins' names.")
    return [each.lower() for each in names]


def _aside() -> AbstractContextManager[object]:
    # Two threads that swapped the stream could leave it swapped.
    reserved = stdout_is_reserved.get() and threading.current_thread() is threading.main_thread()
    return redirect_stdout(sys.stderr) if reserved else nullcontext()


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).rstrip('.')}."
