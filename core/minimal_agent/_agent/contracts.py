"""Checking what a hook returned against its extension point's type, so that a mistake names its plugin."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import Enum
from functools import cache, lru_cache
from inspect import get_annotations, getattr_static, isdatadescriptor, isfunction
from pathlib import Path
from typing import Literal, get_args, get_origin

from .._engine.context.sources import SourceFields
from .._engine.loop.middleware import Middleware
from .._engine.loop.steps import TurnStep
from .._engine.session.bus import Consumer
from .._engine.tools.base import BaseTool, ToolSource
from .._engine.tools.guards import ToolGuard
from .._model.gates import BudgetGate
from .._plugins.calling import Registration
from .._plugins.service import Service
from .._storage.state import State
from .._values.projections import Projection
from .._values.provider import Provider
from ..errors import ConfigError, PluginError
from .hookspecs import Background

# Each hook's type, and the members that have no default.
_CONTRACTS: dict[str, tuple[type, tuple[str, ...]]] = {
    "register_context_sources": (SourceFields, ("name", "gather")),
    "register_projections": (Projection, ("name", "project")),
    "register_budget_gates": (BudgetGate, ("reserve",)),
    "register_consumers": (Consumer, ("events", "consume")),
    "register_tool_guards": (ToolGuard, ()),
    "register_turn_steps": (TurnStep, ()),
    "register_middleware": (Middleware, ()),
    "register_state": (State, ("name",)),
    "register_providers": (Provider, ("backends",)),
    "register_background": (Background, ("running",)),
}
_MUST_INHERIT: dict[str, tuple[tuple[type, ...], str]] = {
    "register_tools": ((BaseTool, ToolSource), "a tool. Decorate a function with @tool"),
    "register_providers": ((Provider,), "a Provider"),
    "register_state": ((State,), "a State class"),
    "register_resources": ((Path,), "a Path, such as Path(__file__).parent"),
}
_CONTENT = ("skills", "commands", "pipelines", "views", "agents.toml")
_LITERAL: object = Literal
_HAVE_IDLE_METHODS = (ToolGuard, TurnStep, Middleware, BudgetGate)
_CALLED_BY_A_LIVE_SESSION = ("hosted", "signalled", "after_lost_ending")
_UNIQUELY_NAMED = {
    "register_projections": "projections",
    "register_context_sources": "context sources",
    "register_state": "states",
}


def check_registration(registration: Registration) -> None:
    item, hook = registration.item, registration.hook
    if isinstance(item, Service) and hook == "register_services":
        item = item.implementation
    if problem := _problem(item, hook):
        name = getattr(item, "__name__", None) or repr(item)[:60]
        raise PluginError(registration.plugin, f"returned {name} from {hook}(), which {problem}.")


def check_names(registrations: Iterable[Registration]) -> None:
    """Settings and records refer to these by name, so one would be taken for the other."""
    owners: dict[tuple[str, str], str] = {}
    for each in registrations:
        if each.hook in _UNIQUELY_NAMED and isinstance(each.item.name, str):  # or else a property
            key = (each.hook, each.item.name)
            if key in owners:
                raise ConfigError(
                    f"Two {_UNIQUELY_NAMED[each.hook]} are named {each.item.name!r}: one of the plugin "
                    f"{owners[key]!r}, and one of {each.plugin!r}. Rename one, or leave its plugin out."
                )
            owners[key] = each.plugin


def _problem(item: object, hook: str) -> str | None:
    kind = item if isinstance(item, type) else type(item)
    bases, expected = _MUST_INHERIT.get(hook, ((object,), ""))
    contract, required = _CONTRACTS.get(hook, (object, ()))
    if hook == "register_tools" and issubclass(kind, BaseTool):
        required = ("name", "input_schema")
    if not issubclass(kind, bases):
        return f"is not {expected}"
    if isinstance(item, Path) and hook == "register_resources":
        has_content = any((item / name).exists() for name in _CONTENT)
        return None if has_content else f"is not a folder with any of {', '.join(_CONTENT)}: {item}"
    if item is kind and (abstract := getattr(item, "__abstractmethods__", ())):
        return f"does not implement {', '.join(sorted(abstract))}"
    if missing := [name for name in required if not _has_own(item, contract, name)]:
        return f"has no {' or '.join(missing)}"
    if contract is Consumer and not _lists_classes(getattr(item, "events", None)):
        return "needs a tuple of classes as its events, such as (RunEnded,)"
    if hook == "register_services" and kind.__module__ == "builtins":
        return "is not a Service or a class"
    return _unknown_value(item, contract) or _never_used(item, contract)


@cache
def _choices(contract: type) -> dict[str, tuple[object, ...]]:
    """The values that each of its flags can have."""
    choices: dict[str, tuple[object, ...]] = {}
    for base in contract.__mro__:
        for name, hint in get_annotations(base).items():
            if hint is bool:
                choices[name] = (True, False)
            elif get_origin(hint) is _LITERAL:
                choices[name] = get_args(hint)
            elif isinstance(hint, type) and issubclass(hint, Enum):
                choices[name] = tuple(member.value for member in hint)
    return choices


@cache
def _methods(contract: type) -> list[str]:
    """Those that do nothing until they are overridden."""
    if contract not in _HAVE_IDLE_METHODS:
        return []
    own = [name for base in contract.__mro__ for name, each in vars(base).items() if isfunction(each)]
    return list(dict.fromkeys([*own, *(_CALLED_BY_A_LIVE_SESSION if contract is TurnStep else ())]))


def _unknown_value(item: object, contract: type) -> str | None:
    for name, allowed in _choices(contract).items():
        value = getattr(item, name, allowed[0])
        if value not in allowed and not isdatadescriptor(value) and not _is_dynamic(item, name):
            return f"has {name} = {value!r}. Use one of {', '.join(map(repr, allowed))}"
    return None


def _never_used(item: object, contract: type) -> str | None:
    """What shows that a method or flag was meant to take effect, and would not."""
    methods, flags = _methods(contract), _choices(contract)
    unused = [name for name in methods if not _has_own(item, contract, name)]
    unset = [name for name in flags if not _has_own(item, contract, name)]
    for name in dir(item) if unused or unset else ():
        if name.startswith("_") or name in methods or name in flags:
            continue
        value = getattr_static(item, name, None)
        candidates = unset if isinstance(value, bool) else unused if isfunction(value) else []
        if close := _near_miss(name.lower(), tuple(candidates)):
            return f"has {name} where {close} is expected. Rename it, or begin its name with _"
    if methods and unused == methods:
        return f"has none of {', '.join(methods)}"
    return None


@lru_cache(maxsize=1024)
def _near_miss(name: str, candidates: tuple[str, ...]) -> str | None:
    """Remembered, since an agent that is made for each request has its middleware checked each time."""
    return next(iter(get_close_matches(name, candidates, 1, 0.8)), None)


def _has_own(item: object, contract: type, name: str) -> bool:
    """Whether it has the member, other than by inheriting it from the contract."""
    if not hasattr(item, name):
        return False
    owners = (item, *(item if isinstance(item, type) else type(item)).__mro__)
    declaring = [each for each in owners if name in getattr(each, "__dict__", ())]
    return not declaring or not any(declaring[0] is base for base in contract.__mro__)


def _is_dynamic(item: object, name: str) -> bool:
    """As a proxy's or a mock's attributes are."""
    return getattr_static(item, name, None) is None and getattr(item, name, None) is not None


def _lists_classes(events: object) -> bool:
    if isinstance(events, list | tuple | set | frozenset):
        return all(isinstance(each, type) for each in events)
    return isdatadescriptor(events)  # a property or a slot, known only once it is built
