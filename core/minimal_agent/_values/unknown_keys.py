"""Finding a key that pydantic would drop, while the field that it was meant for keeps its default."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

Schema = Mapping[str, Any]
_EXTRA_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")


class _Stray(NamedTuple):
    """A key that the schema lacks, in an object that leaves out a field."""

    key: str
    fields: Schema
    has_no_field: bool


def dropped_key(
    data: Any, schema: Schema, root: Schema, validate: Callable[..., object], *, needs_a_field: bool = False
) -> str | None:
    """What to tell the model, if valid data has such a key at any depth. `root` has the schema's `$defs`.

    `validate(extra=...)` has the last word, since a type may read keys that its schema does not show.
    With `needs_a_field`, an object that has keys and none of its fields is refused in any case.
    """
    strays = _strays(data, schema, root)
    found = [each for each in strays if each.has_no_field and needs_a_field]
    if strays and not found:
        try:
            validate(extra="forbid")
        except ValidationError as error:
            unread = {each["loc"][-1] for each in error.errors() if each["type"] in _EXTRA_ERRORS}
            found = [each for each in strays if each.key in unread]
    if not found:
        return None
    return f"{found[0].key!r:.60} is none of the fields, which are {', '.join(found[0].fields)}"


def _strays(data: Any, schema: Schema, root: Schema) -> list[_Stray]:
    if not (data and isinstance(data, dict | list)):
        return []
    kind = "object" if isinstance(data, dict) else "array"
    shapes = [each for each in _alternatives(schema, root) if each.get("type", kind) == kind]
    by_shape = [_in_shape(data, each, root) for each in shapes if _has_required(data, each)]
    return min(by_shape, key=len, default=[])


def _in_shape(data: dict[str, Any] | list[Any], shape: Schema, root: Schema) -> list[_Stray]:
    found = []
    if isinstance(data, list):
        first, rest = shape.get("prefixItems", ()), shape.get("items")
        parts = ((item, first[i] if i < len(first) else rest) for i, item in enumerate(data))
    else:
        known, rest = shape.get("properties", {}), shape.get("additionalProperties")
        if known.keys() - data.keys() and not (rest or shape.get("patternProperties")):
            has_no_field = known.keys().isdisjoint(data)
            found = [_Stray(key, known, has_no_field) for key in data if key not in known]
        parts = ((item, known.get(key, rest)) for key, item in data.items())
    for item, own in parts:
        if isinstance(own, Mapping):
            found += _strays(item, own, root)
    return found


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
