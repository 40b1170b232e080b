"""Folding one table's layers into a validated model."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from attrs import frozen
from pydantic import BaseModel, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ..errors import ConfigError, suggestion

if TYPE_CHECKING:
    from .layers import Layer

M = TypeVar("M", bound=BaseModel)

ADD = object()
"""In `Annotated`: the layers' lists are joined, weakest first."""
PER_LAYER = object()
"""In `Annotated`: the value is a list with what each layer gave, so that all of them can apply."""
NEEDS_TRUST = object()
"""In `Annotated`: a workspace's file may set this only after `minimal-agent trust`."""
AFRESH = object()
"""In `Annotated`: a layer that sets this starts its table anew, so a key never goes to another address."""

_SECRET_TYPES = (SecretStr, SecretBytes, Secret)
_SECRET_FIELD = re.compile(r"(^|_)((api|access|private|secret)_?key|token|secret|password|credentials?|dsn)$")


@frozen
class Narrow:
    """In `Annotated`: an agent, a session or an untrusted file can tighten this and never widen it."""

    tighter: Callable[[Any, Any], Any] = min
    agents_may_widen: bool = False


def _join(path: str, folder: str) -> str:
    return os.fspath(Path(folder, os.path.expanduser(path)))  # noqa: PTH111


@frozen
class RelativePath:
    """In `Annotated`: in a file above the workspace, this text is a path from that file's folder.

    A `Path` needs no marker.
    """

    join: Callable[[str, str], str] = _join
    """Takes the text and the folder, and returns what means the same from anywhere."""


def fold_table(model: type[M], name: str, tables: Iterable[tuple["Layer", object]]) -> M:
    merged: Any = {}
    sources = []
    for layer, table in tables:
        if not isinstance(table, Mapping):
            raise ConfigError(f"{layer.name}: {name} must be a table. Write [{name}] on a line of its own.")
        merged = _fold(model, merged, table, name, layer)
        sources.append(layer.name)
    if not merged and _takes_defaults_unchecked(model):
        return model.model_construct()  # which spares pydantic from building a validator
    try:
        return model.model_validate(merged)
    except ValidationError as error:
        raise invalid_setting(error, name, " or ".join(sources) or "the settings") from None


def _takes_defaults_unchecked(model: type[BaseModel]) -> bool:
    """Whether validating an empty table would only fill in the defaults."""
    return not (
        model.__pydantic_complete__  # it has a validator already
        or model.__pydantic_custom_init__
        or model.__pydantic_post_init__
        or model.__pydantic_decorators__.model_validators
        or model.__pydantic_decorators__.root_validators
        or model.model_config.get("validate_default")
        or any(each.is_required() or each.validate_default for each in model.model_fields.values())
    )


def _fold(kind: Any, old: Any, new: Any, key: str, layer: "Layer") -> Any:
    if isinstance(new, str):
        new = layer.expand(new, key)
    for option in _options(kind):
        origin, args = get_origin(option), get_args(option)
        if isinstance(new, Mapping) and isinstance(option, type) and issubclass(option, BaseModel):
            return _fold_model(option, old if isinstance(old, dict) else {}, new, key, layer)
        if isinstance(new, Mapping) and origin is dict:
            old = old if isinstance(old, dict) else {}
            return old | {k: _fold(args[1], old.get(k), v, f"{key}.{k}", layer) for k, v in new.items()}
        if isinstance(new, list) and origin in (list, tuple):
            return [_fold(args[0], None, item, f"{key}.{i}", layer) for i, item in enumerate(new)]
        if isinstance(new, str) and option is Path:
            return _rebased(new, RelativePath(), layer)
        if isinstance(new, str) and origin is Literal and new.strip().lower() in args:
            return new.strip().lower()
    if isinstance(old, dict) and not isinstance(new, Mapping) and not layer.trusted:
        # It would drop the weaker layers' table, and a later key could then mend the shape.
        raise ConfigError(f"{layer.name}: {key} must be a table.")
    return new


def _fold_model(
    model: type[BaseModel], old: dict[str, Any], new: Mapping[str, Any], prefix: str, layer: "Layer"
) -> dict[str, Any]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    names = {each: each if each in fields else each.lower().replace("-", "_") for each in new}
    if layer.trusted and any(
        new[each] and name in fields and AFRESH in fields[name].metadata for each, name in names.items()
    ):
        old = {}
    merged = dict(old)
    for written, value in new.items():
        name = names[written]
        key = f"{prefix}.{name}".lstrip(".")
        if name not in fields:
            if model.model_config.get("extra") != "allow":
                raise ConfigError(f"{layer.name}: unknown setting {key!r}. {suggestion(name, fields)}")
            merged[written] = value
        elif not layer.trusted and _needs_trust(model, fields[name]):
            _ignored(key, layer)
        elif value is not None and not (isinstance(value, str) and not value.strip()):
            value = _fold(fields[name].annotation, old.get(name), value, key, layer)
            for marker in fields[name].metadata:
                if isinstance(marker, RelativePath):
                    value = _rebased(value, marker, layer)
            merged[name] = _combine(fields[name], old.get(name), value, key, layer)
    for name, count in Counter(names[each] for each in new if names[each] in fields).items():
        if count > 1:
            key = f"{prefix}.{name}".lstrip(".")
            raise ConfigError(f"{layer.name}: {key} is written twice, in different spellings. Keep one.")
    return merged


def _needs_trust(model: type[BaseModel], field: FieldInfo) -> bool:
    if NEEDS_TRUST in field.metadata:
        return True
    if any(isinstance(marker, Narrow) for marker in field.metadata):
        return False
    # Any other key of a table with a secret may decide where that secret goes.
    declared: bool | None = getattr(model, "needs_trust", None)
    return _holds_secret(model) if declared is None else declared


def _holds_secret(kind: Any, outer: tuple[type, ...] = ()) -> bool:
    if not isinstance(kind, type):
        return get_origin(kind) is Secret or any(_holds_secret(each, outer) for each in get_args(kind))
    if issubclass(kind, BaseModel) and kind not in outer:
        return any(
            _holds_secret(field.annotation, (*outer, kind))
            or (_SECRET_FIELD.search(name) and str in _options(field.annotation))
            for name, field in kind.model_fields.items()
        )
    return issubclass(kind, _SECRET_TYPES)


def _rebased(value: Any, marker: RelativePath, layer: "Layer") -> Any:
    if not layer.inherited:
        return value
    if isinstance(value, dict):
        return {key: _rebased(item, marker, layer) for key, item in value.items()}
    if isinstance(value, list):
        return [_rebased(item, marker, layer) for item in value]
    return marker.join(value, str(layer.directory)) if isinstance(value, str) and value.strip() else value


def _combine(field: FieldInfo, old: Any, new: Any, key: str, layer: "Layer") -> Any:
    if PER_LAYER in field.metadata:
        return [*(old or ()), new]
    if ADD in field.metadata:
        if not isinstance(new, list | tuple):
            raise ConfigError(f"{layer.name}: {key} must be a list, in square brackets.")
        return [*(old or ()), *new]
    narrow = next((marker for marker in field.metadata if isinstance(marker, Narrow)), None)
    if narrow is None or (layer.trusted and (narrow.agents_may_widen or not layer.narrows)):
        return new
    if old is None:
        old = field.get_default(call_default_factory=True)
    if old is None:
        return new
    validate = TypeAdapter[Any](field.annotation or Any).validate_python
    try:
        old, new = validate(old), validate(new)
    except ValidationError as error:
        raise invalid_setting(error, key, layer.name) from None
    value = narrow.tighter(old, new)
    if value != new and not layer.trusted:
        _ignored(key, layer)
    return value


def _options(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in _options(member)]
    return [kind]


def _ignored(key: str, layer: "Layer") -> None:
    logging.getLogger("minimal_agent").warning(
        "%s: %s is not applied, because the file is not trusted. Read it, then run: minimal-agent trust",
        layer.name,
        key,
    )


def invalid_setting(error: ValidationError, prefix: str, where: str) -> ConfigError:
    """The error to show for settings that fail validation. It leaves out the values, which may be keys."""
    problems = [
        f"{'.'.join(map(str, (prefix, *each['loc']))).strip('.')}: "
        f"{each['msg'].removeprefix('Value error, ')}"
        for each in error.errors()
    ]
    return ConfigError(f"Bad setting in {where}: {'; '.join(problems)}.")
