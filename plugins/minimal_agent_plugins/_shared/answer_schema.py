"""A JSON Schema as a type that `output=` takes."""

import json
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic import RootModel, field_validator
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from .schema_formats import FORMATS

MAX_PROBLEMS = 5


class SchemaAnswer(RootModel[Any]):
    """An answer that fits a JSON Schema. Its `root` is the value."""


def type_from_schema(schema: Any) -> type[SchemaAnswer]:
    """Raises `ValueError` if the schema cannot check an answer."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValueError('it is not a JSON Schema, such as {"type": "object", "properties": {...}}')
    try:
        validator = _validator(schema)
    except RecursionError:
        raise ValueError("it is nested too deeply, or a $ref leads to itself") from None

    class JsonAnswer(SchemaAnswer):
        @classmethod
        def model_json_schema(cls, *args: Any, **options: Any) -> dict[str, Any]:
            return {key: value for key, value in schema.items() if key not in ("$schema", "$id")}

        @field_validator("root")
        @classmethod
        def fits(cls, value: Any) -> Any:
            json.dumps(value, allow_nan=False)  # the parser takes NaN, which is not JSON
            errors = [best_match([each]) for each in islice(validator.iter_errors(value), MAX_PROBLEMS)]
            if errors:
                raise ValueError("; ".join(f"{each.json_path}: {each.message[-300:]}" for each in errors))
            return value

    return JsonAnswer


def _validator(schema: dict[str, Any]) -> Any:
    kind = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"it is not a valid JSON Schema: {error.json_path}: {error.message[:300]}") from None
    if kind.VALIDATORS.keys().isdisjoint(schema):  # an example, or a schema inside a wrapper
        raise ValueError('any answer would fit it, since its top level has no keyword such as "type"')
    # An empty registry fetches nothing.
    registry: Registry[Any] = Registry()
    resource = Resource.from_contents(schema, default_specification=DRAFT202012)
    _check_references(resource, registry.resolver_with_root(resource))
    validator = kind(schema, registry=registry, format_checker=FORMATS)
    list(validator.iter_errors(None))  # finds a $ref that leads to itself
    return validator


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    for key in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and isinstance(target := resource.contents.get(key), str):
            try:
                resolver.lookup(target)
            except Unresolvable:
                raise ValueError(
                    f"the {key} {target[:200]!r} names nothing in this file. "
                    "Other files and URLs are not read: put that schema under $defs"
                ) from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))
