"""An answer's schema, cut to what the API can enforce. The answer is still validated against all of it."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from minimal_agent.llm import BadRequestError
from minimal_agent_plugins.models.chat_completions.api import as_object, dump

_KEPT = ("type", "title", "description", "required", "enum", "const", "$ref")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def output_format(shape: Mapping[str, Any]) -> dict[str, Any] | None:
    if shape.get("type", "text") == "text":
        return None
    if not (schema := as_object(shape.get("json_schema")).get("schema")):
        raise BadRequestError("The Messages API has no JSON mode without a schema. Use generate_structured.")
    return {"type": "json_schema", "schema": _enforceable(schema)}


def can_enforce(schema: Mapping[str, Any]) -> bool:
    """The API takes no recursion, no free keys, and no value whose type is left open."""
    try:
        cut = _enforceable(dict(schema))
        uses = {
            f"#/$defs/{name}": {node["$ref"] for node in _nodes(each) if "$ref" in node}
            for name, each in cut.get("$defs", {}).items()
        }
        TopologicalSorter(uses).prepare()
    except (BadRequestError, CycleError):
        return False
    return all(
        node.keys() & {"type", "$ref", "anyOf", "allOf"} and (node.get("type") != "array" or "items" in node)
        for node in _nodes(cut)
    )


def _nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    named = [each for key in ("properties", "$defs", "definitions") for each in node.get(key, {}).values()]
    items = [node["items"]] if "items" in node else []
    for each in (*named, *items, *node.get("anyOf", ()), *node.get("allOf", ())):
        yield from _nodes(each)


def _enforceable(schema: object) -> dict[str, Any]:
    made: dict[str, Any] = {}
    told = {}
    node = as_object(schema)
    for key, value in node.items():
        if key in ("properties", "$defs", "definitions"):
            made[key] = {name: _enforceable(each) for name, each in value.items()}
        elif key in ("anyOf", "oneOf", "allOf"):
            made[key.replace("oneOf", "anyOf")] = [_enforceable(each) for each in value]
        elif key == "items":
            made[key] = _enforceable(value)
        elif key in _KEPT or (key == "format" and value in _FORMATS) or (key == "minItems" and value < 2):
            made[key] = value
        elif key not in ("additionalProperties", "discriminator", "$schema"):
            told[key] = value
    if node.get("type") == "object":
        if "properties" not in node and node.get("additionalProperties") is not False:
            # Objects must be closed, so this one could only ever come back empty.
            raise BadRequestError(
                f"The Messages API cannot fill {node.get('title', 'an object')!r}, whose keys are free. "
                "Name its fields, or make it a list of key and value pairs."
            )
        made["additionalProperties"] = False
    if told:
        made["description"] = f"{made.get('description', '')} {dump(told).decode()}".strip()
    return made
