"""Finding an object that fits its type only because all its keys are ignored."""

from collections.abc import Iterator, Mapping
from typing import Any

Schema = Mapping[str, Any]


def only_unknown_keys(data: Any, schema: Schema, root: Schema) -> str | None:
    """What to tell the model, if the data has such an object at any depth."""
    if not (data and isinstance(data, dict | list)):
        return None
    kind = "object" if isinstance(data, dict) else "array"
    shapes = [each for each in _alternatives(schema, root) if each.get("type", kind) == kind]
    problems = [_in_shape(data, each, root) for each in shapes if _has_required(data, each)]
    return problems[0] if problems and all(problems) else None


def _in_shape(data: dict[str, Any] | list[Any], shape: Schema, root: Schema) -> str | None:
    if isinstance(data, list):
        first, rest = shape.get("prefixItems", ()), shape.get("items")
        parts = ((item, first[i] if i < len(first) else rest) for i, item in enumerate(data))
    else:
        known, rest = shape.get("properties", {}), shape.get("additionalProperties")
        if known and not (rest or shape.get("patternProperties")) and known.keys().isdisjoint(data):
            return f"{next(iter(data))!r:.60} is none of the fields, which are {', '.join(known)}"
        parts = ((item, known.get(key, rest)) for key, item in data.items())
    found = (only_unknown_keys(item, own, root) for item, own in parts if isinstance(own, Mapping))
    return next(filter(None, found), None)


def _has_required(data: dict[str, Any] | list[Any], shape: Schema) -> bool:
    return all(key in data for key in shape.get("required", ()))


def _alternatives(schema: Schema | bool, root: Schema) -> Iterator[Schema]:
    if not isinstance(schema, Mapping):  # `true` and `false` are schemas too
        yield {}
    elif "$ref" in schema:
        yield from _alternatives(root.get("$defs", {}).get(schema["$ref"].removeprefix("#/$defs/"), {}), root)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from _alternatives(option, root)
    else:
        yield schema
