"""Checking a tool's JSON Schema, and arguments against it. Nothing is fetched."""

import json
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_GROUPS = ("$defs", "definitions", "properties")


def check_schema(schema: dict[str, Any]) -> None:
    """Raise `ValueError` for a broken one, over which a vendor would refuse the whole request."""
    kind = validator_for(schema, default=Draft202012Validator)
    groups = [key for key in _GROUPS if isinstance(schema.get(key), dict)]
    # Part by part, since the check is slow and the tools of one API share most of their parts.
    _check_part(kind, json.dumps({key: value for key, value in schema.items() if key not in groups}), "")
    for key in groups:
        for name, part in schema[key].items():
            _check_part(kind, json.dumps(part), f".{key}.{name}")
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    waiting = [(root, Registry().resolver_with_root(root))]
    while waiting:
        part, resolver = waiting.pop()
        if isinstance(part.contents, dict) and "$ref" in part.contents:
            try:
                resolver.lookup(part.contents["$ref"])
            except Unresolvable:
                raise ValueError(f"the reference {part.contents['$ref']!r} is to no part of it") from None
        if isinstance(part.contents, dict) and "pattern" in part.contents:
            try:
                regex.compile(part.contents["pattern"])
            except regex.error as error:
                raise ValueError(f"the pattern {part.contents['pattern']!r} is wrong: {error}") from None
        waiting += [(each, resolver.in_subresource(each)) for each in part.subresources()]


@lru_cache(maxsize=4096)
def _check_part(kind: Any, text: str, path: str) -> None:
    try:
        kind.check_schema(json.loads(text), format_checker=None)
    except SchemaError as error:
        raise ValueError(f"${path}{error.json_path[1:]}: {error.message[:200]}") from None


def worst_error(value: Any, schema: dict[str, Any]) -> Any:
    """The most telling `ValidationError`, or None. A pattern that takes too long raises `TimeoutError`."""
    kind = _with_patterns(validator_for(schema, default=Draft202012Validator))
    # The empty registry keeps a `$ref` from being fetched.
    return best_match(kind(schema, registry=Registry()).iter_errors(value))


def why_invalid(value: Any, schema: dict[str, Any]) -> str | None:
    """Why the value does not fit, if it does not."""
    error = worst_error(value, schema)
    if error is None:
        return None
    path = ".".join(map(str, error.absolute_path))
    return f"{path}: {error.message[:500]}" if path else error.message[:500]


@cache
def _with_patterns(kind: Any) -> Any:
    return extend(kind, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def _pattern(_validator: object, pattern: str, value: object, _schema: object) -> Iterator[ValidationError]:
    r"""`re` has no time limit, and lacks `\p{L}`, which schemas use."""
    if isinstance(value, str) and not regex.search(pattern, value, timeout=1):
        yield ValidationError(f"{value[:200]!r} does not match {pattern!r}")
