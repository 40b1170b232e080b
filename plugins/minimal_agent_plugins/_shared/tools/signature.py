"""Which parameters of a callable are left for its caller, and what their annotations mean."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import MethodType
from typing import Any, get_type_hints


def layers(function: Callable[..., Any]) -> Iterator[Any]:
    """The callable, and each one that it passes the call on to, outermost first."""
    yield function
    if isinstance(function, partial):
        yield from layers(function.func)
    elif isinstance(function, MethodType):
        yield from layers(function.__func__)
    elif hasattr(function, "__wrapped__"):
        yield from layers(function.__wrapped__)
    elif inspect.isfunction(type(function).__call__):
        yield from layers(type(function).__call__)


def open_parameters(function: Callable[..., Any]) -> list[Parameter]:
    """Those that nothing has bound.

    `inspect.signature` is not enough: it keeps a partial's keywords, and looks straight through a wrapper.
    """
    if isinstance(function, partial):
        rest = _after(len(function.args), open_parameters(function.func))
        return [each for each in rest if each.name not in function.keywords]
    if isinstance(function, MethodType):
        return _after(1, open_parameters(function.__func__))
    if hasattr(function, "__wrapped__") and not hasattr(function, "__signature__"):
        if inspect.isfunction(function):
            own = list(inspect.signature(function, follow_wrapped=False).parameters.values())
            if not any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in own):
                return own
        return open_parameters(function.__wrapped__)
    return list(inspect.signature(function).parameters.values())


def _after(count: int, parameters: list[Parameter]) -> list[Parameter]:
    """What is left once `count` arguments are given by position."""
    positional = sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters)
    return parameters[min(count, positional) :]


def is_unbound_method(function: Any) -> bool:
    """Whether it is written in a class, and still lacks its `self` or `cls`."""
    if isinstance(function, classmethod):
        return True
    holder = getattr(function, "__qualname__", "").rpartition(".")[0]
    if not holder or holder.endswith("<locals>"):
        return False
    return [each.name for each in open_parameters(function)[:1]] in (["self"], ["cls"])


def visible_names(function: Callable[..., Any]) -> dict[str, Any]:
    """What a postponed annotation may name: the globals, and the locals around the definition."""
    *_, inner = layers(function)
    if not inspect.isfunction(inner):
        return dict(getattr(inspect.getmodule(inner), "__dict__", {}))
    names: dict[str, Any] = {}
    for name, cell in zip(inner.__code__.co_freevars, inner.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    # A name that only an annotation uses is in no closure, so it is read from the running frame.
    frame = inspect.currentframe()
    while frame:
        encloses = inner.__qualname__.startswith(f"{frame.f_code.co_qualname}.")
        if encloses and frame.f_globals is inner.__globals__:
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return inner.__globals__ | names


def annotation_of(parameter: Parameter, names: Mapping[str, Any]) -> Any:
    """Evaluated by itself, so that no other annotation has to resolve. Raises `NameError`."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    return get_type_hints(holder, {}, names, include_extras=True)["hint"]
