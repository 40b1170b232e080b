"""Templates within JSON values, and JSON Schemas."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match

from minimal_agent import ConfigError
from minimal_agent_plugins._shared.schema_formats import FORMATS
from minimal_agent_plugins._shared.templates.api import evaluate, render, render_wrapped

_ALONE = re.compile(r"\s*\{\{((?:(?!\{\{|\}\}).)*)\}\}\s*", re.DOTALL)
# A reference can reach the network or recurse, and a pattern can match for ever.
_UNBOUNDED = {"$ref": str, "$dynamicRef": str, "pattern": str, "patternProperties": dict}


def as_template(value: Any) -> Any:
    """An expression may be written with its braces or without."""
    return f"{{{{ {value} }}}}" if isinstance(value, str) and not value.lstrip().startswith("{{") else value


def entries(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """A value and all within it, each with its key."""
    yield key, value
    if isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from entries(each, f"{key}.{name}")


async def fill(value: Any, known: Mapping[str, Any]) -> Any:
    """Render each string. One that is a lone `{{ expression }}` keeps its result's type."""
    if isinstance(value, dict):
        return {key: await fill(each, known) for key, each in value.items()}
    if isinstance(value, list):
        return [await fill(each, known) for each in value]
    if not isinstance(value, str):
        return value
    wanted, alone = _named_by(value, known), _ALONE.fullmatch(value)
    return await (evaluate(alone[1].strip(), wanted) if alone else render(value, wanted))


async def fill_wrapped(template: str, known: Mapping[str, Any], wrap: Callable[[str], str]) -> str:
    """As text, with each value passed through `wrap`."""
    if _ALONE.fullmatch(template):
        return wrap(as_text(await fill(template, known)))
    return await render_wrapped(template, _named_by(template, known), wrap)


def _named_by(template: str, known: Mapping[str, Any]) -> dict[str, Any]:
    """Only these are sent, or a loop over a list would copy the list for each item."""
    words = set(re.findall(r"\w+", template))
    return {name: each for name, each in known.items() if name in words}


def check_schema(schema: Mapping[str, Any], key: str) -> None:
    for where, value in entries(schema, key):
        if isinstance(value, _UNBOUNDED.get(where.rpartition(".")[2], ())):
            raise ConfigError(f"{where}: a pipeline's schemas take no references or patterns.")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ConfigError(f"{'.'.join([key, *map(str, error.path)])}: {error.message[:200]}.") from None


def schema_problem(schema: Mapping[str, Any], value: Any) -> str | None:
    error = best_match(Draft202012Validator(schema, format_checker=FORMATS).iter_errors(value))
    return error and f"{'.'.join(map(str, error.absolute_path))}: {error.message[:300]}".removeprefix(": ")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
