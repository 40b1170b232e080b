"""Calling hooks through pluggy, so that each item and each failure still names its plugin."""

import sys
import threading
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, redirect_stdout
from contextvars import ContextVar
from functools import partial, update_wrapper
from typing import Any

import pluggy
from attrs import frozen

from ..errors import PluginError, suggestion
from .markers import PROJECT

stdout_is_reserved = ContextVar("stdout_is_reserved", default=False)
"""Set by the command line, whose output programs read. What a plugin prints as it loads goes to stderr."""


@frozen
class Registration:
    """One item that a plugin returned from a hook."""

    plugin: str
    hook: str
    item: Any


_Results = list[list[Registration]]


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """Most of a plugin's names are Python's own, and pluggy takes long over each."""
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


class Hooks:
    """A pluggy manager that holds these plugins, and the hook specs that they register."""

    def __init__(self, plugins: Mapping[str, object]) -> None:
        self._manager = _Manager(PROJECT)
        for name in reversed(list(plugins)):  # pluggy calls the last one first
            with blaming(name, "to register"):
                self._manager.register(plugins[name], name)
        for hook, caller in self._callers().items():
            for impl in caller.get_hookimpls():
                _attribute(impl, hook)
        for specs in self.call("register_hookspecs"):
            try:
                self._manager.add_hookspecs(specs.item)
            except pluggy.PluginValidationError as error:
                raise _failure(str(self._manager.get_name(error.plugin)), "to register", error) from error
            except ValueError as error:
                raise _failure(specs.plugin, "to register", error) from error
        self.specified = [hook for hook, caller in self._callers().items() if caller.has_spec()]

    def call(self, hook: str, without: Collection[object] = ()) -> list[Registration]:
        caller = self._callers().get(hook)
        if caller is None:
            return []
        if without:
            caller = self._manager.subset_hook_caller(hook, without)
        return [each for result in caller() for each in result]

    def check_names(self, name: str, plugin: object, always_specified: Collection[str]) -> None:
        """Refuse a hook that would never be called."""
        implemented = set()
        for caller in self._manager.get_hookcallers(plugin) or ():
            implemented.add(caller.name)
            optional = all(impl.optionalhook for impl in caller.get_hookimpls() if impl.plugin_name == name)
            if not caller.has_spec() and not optional:
                hint = suggestion(caller.name, self.specified)
                raise PluginError(name, f"has an unknown hook {caller.name!r}. {hint}")
        for hook in always_specified:
            if hook not in implemented and callable(getattr(plugin, hook, None)):
                raise PluginError(name, f"defines {hook}() without the @hookimpl decorator.")

    def is_reordered(self, hook: str) -> bool:
        """Whether a plugin wraps the hook, or asks to be called last."""
        return any(impl.wrapper or impl.trylast for impl in self._callers()[hook].get_hookimpls())

    def is_implemented_by(self, plugin: object) -> bool:
        return bool(self._manager.get_hookcallers(plugin))

    def _callers(self) -> dict[str, pluggy.HookCaller]:
        return vars(self._manager.hook)


def _attribute(impl: pluggy.HookImpl, hook: str) -> None:
    """Have it return `Registration`s, since pluggy does not say which result is whose."""
    if impl.hookwrapper:
        raise PluginError(impl.plugin_name, f"marks {hook}() with hookwrapper=True. Use wrapper=True.")
    run = _run_wrapper if impl.wrapper else _run
    attributing = partial(run, impl.plugin_name, hook, impl.function)
    impl.function = update_wrapper(attributing, impl.function)  # type: ignore[misc]


def _run(plugin: str, hook: str, function: Callable[[], object]) -> list[Registration]:
    with blaming(plugin, f"in {hook}()"):
        returned = function()
    if not isinstance(returned, list | tuple | None):
        raise PluginError(plugin, f"returned {type(returned).__name__} from {hook}(). Return a list.")
    return [Registration(plugin, hook, item) for item in returned or ()]


def _run_wrapper(plugin: str, hook: str, function: Callable[[], Any]) -> Generator[None, _Results, _Results]:
    """An item that the wrapper passes on stays its plugin's, and a new one is the wrapper's own."""
    with blaming(plugin, f"in {hook}()"):
        wrapper = function()
        next(wrapper)
    with closing(wrapper):
        inner = yield  # a failure goes past the wrapper, which could otherwise hide the loss of a guard
        with blaming(plugin, f"in {hook}()"):
            try:
                wrapper.send([[each.item for each in result] for result in inner])
            except StopIteration as stop:
                returned = stop.value
            else:
                raise RuntimeError("a wrapper yields only once")
    if not isinstance(returned, list | tuple) or not all(isinstance(each, list | tuple) for each in returned):
        raise PluginError(plugin, f"wraps {hook}(), so it must return a list of lists, as `yield` gives it.")
    owners: dict[int, list[Registration]] = {}
    for result in inner:
        for each in result:
            owners.setdefault(id(each.item), []).append(each)

    def attributed(item: object) -> Registration:
        earlier = owners.get(id(item))
        return earlier.pop(0) if earlier else Registration(plugin, hook, item)

    return [[attributed(item) for item in result] for result in returned]


@contextmanager
def blaming(plugin: str, doing: str) -> Iterator[None]:
    """Run a plugin's code, and turn its failure into a `PluginError`."""
    try:
        with printing_to_stderr():
            yield
    except (Exception, SystemExit) as error:
        raise _failure(plugin, doing, error) from error


def _failure(plugin: str, doing: str, error: BaseException) -> PluginError:
    return PluginError(plugin, f"failed {doing}: {type(error).__name__}: {str(error).rstrip('.')}.")


def printing_to_stderr() -> AbstractContextManager[object]:
    # Two threads that swapped the stream could leave it swapped.
    reserved = stdout_is_reserved.get() and threading.current_thread() is threading.main_thread()
    return redirect_stdout(sys.stderr) if reserved else nullcontext()
