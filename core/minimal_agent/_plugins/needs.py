"""Reading what a component needs from its annotations."""

import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

from attrs import frozen

T = TypeVar("T")
_MARK = "minimal_agent.Inject"

Inject: TypeAlias = Annotated[T, _MARK]
"""Marks a tool's parameter that the model never sees. It gets the agent's service of type `T`, or a plugin's.

To a type checker, `Inject[T]` is `T`.
"""


@frozen
class Need:
    """A parameter for the container to fill."""

    parameter: str
    kind: Any
    """The annotated class, or None if there is no annotation."""
    optional: bool
    """Whether the parameter has a default, which stands if nothing provides it."""


def needs_of(function: Callable[..., Any], *, keyword_only: bool = False) -> list[Need]:
    """For a constructor, leave `keyword_only` off."""
    if function is object.__init__:  # its signature is text, which `inspect` is slow to parse
        return []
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
    return kinds_of(kind)[0]


def kinds_of(hint: Any) -> list[Any]:
    """The types that an annotation allows, without `Annotated`, aliases, or the `None` of an optional."""
    return [each for each in _unfolded(hint) if get_origin(each) is not Annotated] or [NoneType]


def is_marked(hint: Any) -> bool:
    """Whether an annotation is `Inject[T]`, alone or in a union."""
    return any(_MARK in each.__metadata__ for each in _unfolded(hint) if get_origin(each) is Annotated)


def _unfolded(hint: Any) -> list[Any]:
    if get_origin(hint) is Annotated:
        return [hint, *_unfolded(hint.__origin__)]
    if get_origin(hint) in (Union, UnionType):
        return [each for option in get_args(hint) for each in _unfolded(option)]
    if type(hint).__name__ == "TypeAliasType":
        return _unfolded(hint.__value__)
    return [] if hint is NoneType else [hint]


def plugin_of(item: Any) -> str | None:
    """The installed plugin whose package holds a class or a function."""
    from .discovery import installed_plugins

    module = f"{getattr(item, '__module__', '')}."
    owners = [each for each in installed_plugins().values() if module.startswith(each.package)]
    return max(owners, key=lambda each: len(each.package)).name if owners else None
