"""Reading what a component needs from its annotations."""

import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from attrs import frozen


@frozen
class Need:
    parameter: str
    kind: Any
    """The annotated class, or None if there is no annotation."""
    optional: bool
    """Whether the parameter has a default, which stands if nothing provides it."""


def needs_of(function: Callable[..., Any], *, keyword_only: bool = False) -> list[Need]:
    """For a constructor, leave `keyword_only` off."""
    parameters = list(inspect.signature(function).parameters.values())
    if keyword_only:
        parameters = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
    else:
        parameters = [
            each for each in parameters[1:] if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
    # One by one, so that only the annotations of what is injected have to resolve.
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    return [Need(each.name, _kind(each, namespace), each.default is not each.empty) for each in parameters]


def _kind(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        return None
    holder = type("Holder", (), {"__annotations__": {"kind": parameter.annotation}})
    try:
        kind = get_type_hints(holder, namespace)["kind"]
    except NameError:
        if parameter.default is parameter.empty:
            raise
        return None
    if get_origin(kind) in (Union, UnionType):
        kind = next(option for option in get_args(kind) if option is not NoneType)
    return kind
