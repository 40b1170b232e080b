"""A settings model's keys, for a reader."""

import ast
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from textwrap import dedent
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from attrs import frozen
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from minimal_agent_plugins._shared.masking import masked, secret_values


@frozen
class Key:
    key: str
    type: str
    required: bool
    value: Any
    """As the settings give it, or else the default."""
    description: str


def keys_of(
    model: type[BaseModel], table: object, path: tuple[str, ...], outer: tuple[type, ...] = ()
) -> Iterator[Key]:
    """Each key, and those of the tables within. `table` is the model's instance, if there is a valid one."""
    docstrings, secrets = _docstrings(model), secret_values()
    for name, field in model.model_fields.items():
        here = (*path, field.alias or name)
        default = (
            None if field.is_required() else field.get_default(call_default_factory=True, validated_data={})
        )
        value = getattr(table, name, default)
        description = " ".join((field.description or docstrings.get(name, "")).split())
        inner = [each for each in _tables(field.annotation, here) if each[0] not in (*outer, model)]
        shown = None
        if not inner or inner[0][1] != here:
            shown = masked(
                here, to_jsonable_python(value, fallback=lambda each: type(each).__name__), secrets
            )
        yield Key(".".join(here), _type_name(field.annotation), field.is_required(), shown, description)
        for kind, where in inner:
            yield from keys_of(kind, value if where == here else None, where, (*outer, model))


def _tables(kind: Any, path: tuple[str, ...]) -> Iterator[tuple[type[BaseModel], tuple[str, ...]]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        yield kind, path
    step = {dict: ("NAME",), list: ("N",), tuple: ("N",)}.get(get_origin(kind), ())
    for member in get_args(kind):
        yield from _tables(member, (*path, *step))


def _type_name(kind: Any) -> str:
    origin, members = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _type_name(members[0])
    if origin is Literal:
        return " or ".join(map(repr, members))
    if origin in (Union, UnionType):
        return " or ".join(_type_name(each) for each in members if each is not NoneType)
    if origin in (list, tuple, set, frozenset) and members:
        return f"list of {_type_name(members[0])}"
    if origin is dict or (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return "table"
    return re.sub(r"^Secret.*", "secret", getattr(kind, "__name__", str(kind)))


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """The text under each field. Pydantic reads it only where a model asks for that."""
    found = {}
    for kind in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        with suppress(OSError, TypeError, SyntaxError):  # it has no source
            for first, second in pairwise(ast.walk(ast.parse(dedent(inspect.getsource(kind))))):
                match first, second:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(
                        value=ast.Constant(value=str(text))
                    ):
                        found[name] = text
    return found
