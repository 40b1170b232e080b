"""Calling a user's function, such as a prompt or a validator, with services for its parameters."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, get_type_hints

from ..._plugins.injection import resolved
from ..._plugins.needs import Inject, Need, kinds_of
from ...errors import ConfigError
from .view import SessionView

if TYPE_CHECKING:
    from .scope import Scope


async def call_with_services(
    function: Callable[..., Any], scope: "Scope", *first: object, given: Mapping[Any, object] | None = None
) -> Any:
    """It may be async. The parameters after the `first` are filled by their types.

    Outside a run, `given` stands for the run's services.
    """
    services, given = scope.wiring.services, given or {}
    needs = function_needs(function, [*services.given, *given], len(first))
    own = {need.parameter: given[need.kind] for need in needs if need.kind in given}
    others = [need for need in needs if need.parameter not in own]
    services.require_needs(others, function, _label(function))
    return await resolved(function(*first, **own, **await scope.wiring.provide(others, function)))


def require_services(function: Callable[..., Any], scope: "Scope", skip: int = 0) -> list[Need]:
    """What it needs after its first `skip` parameters. Raises `ConfigError` if this run lacks any of it."""
    services = scope.wiring.services
    needs = function_needs(function, services.given, skip)
    services.require_needs(needs, function, _label(function))
    return needs


def function_needs(function: Callable[..., Any], given: Iterable[Any], skip: int = 0) -> list[Need]:
    """What it needs after its first `skip` parameters. `given` are the types of the services at hand."""
    # A class made within a function has a name that only the services can resolve.
    names = {kind.__name__: kind for kind in (SessionView, *given) if hasattr(kind, "__name__")}
    names |= {"Inject": Inject, **_globals_of(function)}
    bound = function.keywords if isinstance(function, partial) else {}
    needs = []
    for each in list(inspect.signature(function).parameters.values())[skip:]:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or each.name in bound:
            continue
        optional = each.default is not each.empty
        if kind := _kind(each, names):
            needs.append(Need(each.name, kind, optional))
        elif not optional:
            raise ConfigError(
                f"{_label(function)} gets {each.name!r} by its type, which is missing or does not resolve. "
                "Annotate it with a type that is in services={...}, or with SessionView."
            )
    return needs


def _label(function: Callable[..., Any]) -> str:
    return f"The function {getattr(function, '__name__', function)}"


def _kind(parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        return SessionView if parameter.name == "session" else None
    holder = type("Holder", (), {"__annotations__": {"kind": parameter.annotation}})
    try:
        return kinds_of(get_type_hints(holder, names)["kind"])[0]
    except NameError:
        return None


def _globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    return getattr(inner if inspect.isroutine(inner) else type(inner).__call__, "__globals__", {})
