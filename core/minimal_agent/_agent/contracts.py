"""What each hook must return, checked at load so that a mistake names its plugin."""

from collections.abc import Iterable
from difflib import get_close_matches
from inspect import getattr_static, isdatadescriptor, isfunction
from typing import TYPE_CHECKING

from .._engine.loop.steps import TurnStep
from .._engine.tools.base import BaseTool, ToolSource
from .._engine.tools.guards import ToolGuard
from .._model.gates import BudgetGate
from .._plugins.service import Service
from .._storage.state import State
from .._values.provider import Provider
from ..errors import ConfigError, PluginError

if TYPE_CHECKING:
    from .._plugins.loading import Registration

_BASES: dict[str, tuple[tuple[type, ...], str]] = {
    "register_tools": ((BaseTool, ToolSource), "a tool. Decorate a function with @tool"),
    "register_providers": ((Provider,), "a Provider"),
    "register_state": ((State,), "a State class"),
}
_ALL_OF = {
    "register_context_sources": ("name", "gather"),
    "register_projections": ("name", "project"),
    "register_budget_gates": ("reserve",),
    "register_consumers": ("events", "consume"),
    "register_state": ("name",),
    "register_background": ("running",),
    "register_providers": ("backends",),
}
# Classes whose methods do nothing until they are overridden. An object need not inherit from them.
_OVERRIDES = {
    "register_tool_guards": ToolGuard,
    "register_turn_steps": TurnStep,
    "register_budget_gates": BudgetGate,
}
_FLAGS = {
    "register_projections": ("protective", "automatic", "sees_system", "sees_tools"),
    "register_turn_steps": ("protective",),
    "register_budget_gates": ("once_per_call",),
}


def check_registration(registration: "Registration") -> None:
    item, hook = registration.item, registration.hook
    if isinstance(item, Service) and hook == "register_services":
        item = item.implementation
    kind = item if isinstance(item, type) else type(item)
    bases, expected = _BASES.get(hook, ((object,), ""))
    is_tool = hook == "register_tools" and issubclass(kind, BaseTool)
    required = ("name", "input_schema") if is_tool else _ALL_OF.get(hook, ())
    problem: str | None
    if not issubclass(kind, bases):
        problem = f"is not {expected}"
    elif item is kind and (abstract := getattr(item, "__abstractmethods__", ())):
        problem = f"does not implement {', '.join(sorted(abstract))}"
    elif missing := [name for name in required if not hasattr(item, name)]:
        problem = f"has no {' or '.join(missing)}"
    elif hook == "register_consumers" and not _lists_classes(item.events):
        problem = "needs a tuple of classes as its events, such as (RunEnded,)"
    elif hook == "register_services" and kind.__module__ == "builtins":
        problem = "is not a Service or a class"
    else:
        problem = _misnamed(item, hook)
    if problem:
        name = getattr(item, "__name__", None) or repr(item)[:60]
        raise PluginError(registration.plugin, f"returned {name} from {hook}(), which {problem}.")


def check_projection_names(registrations: Iterable["Registration"]) -> None:
    """The settings pick projections by name, so one would replace the other."""
    owners: dict[str, str] = {}
    for each in registrations:
        if each.hook == "register_projections":
            name = each.item.name
            if name in owners:
                raise ConfigError(
                    f"Two projections are named {name!r}: one of the plugin {owners[name]!r}, and one of "
                    f"{each.plugin!r}. Rename one, or leave its plugin out."
                )
            owners[name] = each.plugin


def _misnamed(item: object, hook: str) -> str | None:
    """What shows that a method or flag was meant to take effect, and would not."""
    base = _OVERRIDES.get(hook)
    methods = {name: each for name, each in vars(base).items() if isfunction(each)} if base else {}
    unused = [name for name, default in methods.items() if getattr_static(item, name, default) is default]
    unused = [name for name in unused if not _is_dynamic(item, name)]
    unset = [name for name in _FLAGS.get(hook, ()) if not hasattr(item, name)]
    for name in dir(item) if unused or unset else ():
        if name.startswith("_") or name in methods or name in _FLAGS.get(hook, ()):
            continue
        value = getattr_static(item, name, None)
        candidates = unset if isinstance(value, bool) else unused if isfunction(value) else []
        if close := get_close_matches(name.lower(), candidates, 1, 0.8):
            return f"has {name} where {close[0]} is expected. Rename it, or begin its name with _"
    if methods and len(unused) == len(methods):
        return f"has none of {', '.join(methods)}"
    return None


def _is_dynamic(item: object, name: str) -> bool:
    """As a proxy's or a mock's attributes are."""
    return getattr_static(item, name, None) is None and hasattr(item, name)


def _lists_classes(events: object) -> bool:
    if isinstance(events, list | tuple | set | frozenset):
        return all(isinstance(each, type) for each in events)
    return isdatadescriptor(events)  # a property or a slot, known only once it is built
