"""Reading arguments as a weak model meant them, where the tool's schema leaves no doubt."""

import json
from functools import lru_cache, partial
from typing import Any

from pydantic import BaseModel, PydanticUserError

from ..._values.unknown_keys import dropped_key

_TYPES = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    type(None): {"null"},
}


def mend_arguments(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Decode JSON that was sent as a string, and drop `null` for what is optional, at any depth.

    A value of a type that the schema allows stays as it is.
    """
    try:
        mended: dict[str, Any] = _mend(arguments, schema, schema)
    except (LookupError, TypeError, AttributeError, RecursionError):
        return arguments  # a server's schema may be broken, circular, or refer to another document
    return mended


def has_boolean(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_boolean, value.values()))
    return any(map(has_boolean, value)) if isinstance(value, list) else isinstance(value, bool)


def may_have_dropped(arguments: dict[str, Any], args: BaseModel) -> bool:
    """A quick test, so that most calls need no look at the schema."""
    if args.__pydantic_root_model__ or args.__pydantic_extra__ is not None:
        return False
    for name, value in arguments.items():
        if name not in args.__pydantic_fields_set__ or type(value) in (dict, list):
            return True
    return False


def dropped_argument(arguments: dict[str, Any], model: type[BaseModel]) -> str | None:
    """What to tell the model if it misspelt an optional argument, at any depth."""
    schema = _schema_of(model)
    return dropped_key(arguments, schema, schema, partial(model.model_validate, arguments))


@lru_cache(maxsize=1024)
def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    try:
        return model.model_json_schema()
    except PydanticUserError:
        return {}  # its tool offers a schema of its own


def boolean_for_number(arguments: dict[str, Any], schema: dict[str, Any]) -> str | None:
    """The path of a boolean where the schema wants a number, which pydantic would read as 1 or 0."""
    try:
        path = _misplaced(arguments, schema, schema)
    except (LookupError, TypeError, AttributeError, RecursionError):
        return None  # as in `mend_arguments`
    return ".".join(map(str, path)) if path else None


def _misplaced(value: Any, schema: Any, root: dict[str, Any]) -> list[str | int] | None:
    shapes = _fitting(value, schema, root)
    if isinstance(value, bool):
        return [] if not shapes and _fitting(1, schema, root) else None
    if not isinstance(value, dict | list):
        return None
    if isinstance(value, dict) and len(shapes) > 1:
        shapes = [shape for shape in shapes if _may_be(value, shape)]
    paths = [_misplaced_within(value, shape, root) for shape in shapes]
    return paths[0] if paths and all(paths) else None


def _misplaced_within(value: Any, shape: dict[str, Any], root: dict[str, Any]) -> list[str | int] | None:
    if isinstance(value, dict):
        items, known, rest = value, shape.get("properties", {}), shape.get("additionalProperties")
    else:
        items, known = dict(enumerate(value)), dict(enumerate(shape.get("prefixItems", ())))
        rest = shape.get("items")
    for key, item in items.items():
        path = _misplaced(item, known.get(key, rest), root)
        if path is not None:
            return [key, *path]
    return None


def _may_be(value: dict[str, Any], shape: dict[str, Any]) -> bool:
    """Whether it has the required keys and the tag of this member of a union."""
    tags = {key: own["const"] for key, own in shape.get("properties", {}).items() if "const" in own}
    has_tags = all(value.get(key, tag) == tag for key, tag in tags.items())
    return has_tags and all(key in value for key in shape.get("required", ()))


def _mend(value: Any, schema: Any, root: dict[str, Any]) -> Any:
    fitting = _fitting(value, schema, root)
    if isinstance(value, str) and not fitting:
        try:
            decoded = json.loads(value)
            json.dumps(decoded, allow_nan=False)  # NaN and 1e999 parse, but are not JSON
        except ValueError:
            return value
        if fitting := _fitting(decoded, schema, root):
            value = decoded
    if len(fitting) != 1:
        return value
    shape = fitting[0]
    if isinstance(value, list):
        first, rest = shape.get("prefixItems", ()), shape.get("items")
        return [_mend(item, first[i] if i < len(first) else rest, root) for i, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    mended, known = {}, shape.get("properties", {})
    for key, item in value.items():
        own = known.get(key, shape.get("additionalProperties"))
        is_optional = key in known and key not in shape.get("required", ())
        if item is not None or not is_optional or _fitting(None, own, root):
            mended[key] = _mend(item, own, root)
    return mended


def _fitting(value: Any, schema: Any, root: dict[str, Any]) -> list[dict[str, Any]]:
    """The schema's alternatives that allow a value of this type."""
    if not isinstance(schema, dict):
        return [{}]
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        return _fitting(value, target, root)
    if "type" in schema:
        allowed = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        return [schema] if _TYPES[type(value)].intersection(allowed) else []
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    return [each for option in options for each in _fitting(value, option, root)] if options else [schema]
