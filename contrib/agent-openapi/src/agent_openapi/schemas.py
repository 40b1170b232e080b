"""An operation's schemas as plain JSON Schema, with no references and a bounded size.

Whatever is left out makes the schema looser, never stricter: the server has the last word.
"""

from collections import deque
from typing import Any

from .document import MAX_CHAIN, Document, Node

Schema = dict[str, Any]

BUDGET = 24_000
"""Roughly the characters of one tool's schema. It also bounds the work for one operation."""
_PART_COST = 50
_MAX_DEPTH = 12
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")


def flatten(document: Document, node: Node) -> Node:
    """The schema behind any references, with the keywords that stood beside them. Empty if there is none."""
    beside: Schema = {}
    for _ in range(MAX_CHAIN):
        if not isinstance(node.value, dict):
            break
        reference = node.value.get("$ref")
        if not isinstance(reference, str):
            return Node(node.value | beside, node.uri) if beside else node
        for key in ("description", "default", "nullable", "readOnly"):
            if key in node.value:
                beside.setdefault(key, node.value[key])
        node = document.target(reference, node.uri) or Node(None, node.uri)
    return Node(beside, node.uri)


class SchemaCopier:
    """Copies breadth first, so that it is the deepest parts that go when the budget is spent."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._left = BUDGET
        self._queue: deque[tuple[Schema, Node, tuple[object, ...]]] = deque()

    def add(self, node: Node, outer: tuple[object, ...] = ()) -> Schema:
        """A schema that `finish` fills in."""
        copy: Schema = {}
        self._queue.append((copy, node, outer))
        return copy

    def finish(self) -> None:
        while self._queue:
            copy, node, outer = self._queue.popleft()
            reference = node.get("$ref").value
            node = flatten(self._document, node)
            self._copy_keywords(copy, node.value, is_top=not outer)
            if reference and reference in outer:
                name = str(reference).rpartition("/")[2][:100]
                copy["description"] = f"Another {name}, shaped like the one that holds it."
            elif len(outer) < _MAX_DEPTH:
                self._copy_parts(copy, node, (*outer, reference))
            if "array" in _types(copy):
                copy.setdefault("items", {})  # Some vendors refuse an array without it.

    def _spend(self, cost: int) -> bool:
        if cost > self._left:
            return False
        self._left -= cost
        return True

    def _copy_keywords(self, copy: Schema, source: Schema, *, is_top: bool) -> None:
        null = ["null"] if source.get("nullable") is True else []
        if types := _types(source):
            types = list(dict.fromkeys(types + null))
            copy["type"] = types if len(types) > 1 else types[0]
        for key in _BOUNDS:
            if type(source.get(key)) in (int, float) and abs(source[key]) < 1e308:
                copy[key] = source[key]
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if source.get(flag) is True and bound in copy:  # as OpenAPI 3.0 writes it
                copy[flag] = copy.pop(bound)
        for key in _COUNTS:
            if type(source.get(key)) is int and source[key] >= 0:
                copy[key] = source[key]
        if "default" in source and _is_small(source["default"]):
            copy["default"] = source["default"]
        choices = [source["const"]] if "const" in source else source.get("enum")
        if isinstance(choices, list) and 0 < len(choices) <= 300 and all(map(_is_small, choices)):
            if types == ["string"]:  # YAML's authors forget the quotes round 1 and true
                choices = [str(each).lower() if isinstance(each, int | float) else each for each in choices]
            if self._spend(len(str(choices))):
                copy["enum"] = choices + [None] * (bool(null) and None not in choices)
        # As words, since a checker here would read a format or a pattern differently from the server.
        description = source.get("description")
        notes = [description[: 500 if is_top else 200].strip()] if isinstance(description, str) else []
        notes += [
            f"({key}: {source[key]})" for key in ("format", "pattern") if _is_small(source.get(key, []))
        ]
        text = " ".join(notes).strip()
        # Half of the budget is kept for the shape, which matters more.
        if text and (is_top or (self._left > BUDGET // 2 and self._spend(len(text)))):
            copy.setdefault("description", text)

    def _copy_parts(self, copy: Schema, node: Node, outer: tuple[object, ...]) -> None:
        source = node.value
        wide = [source.get(key) for key in ("properties", "required", *_LISTS)]
        sizes = [len(each) if isinstance(each, dict | list) else 0 for each in wide]
        inner = [key for key in ("items", "additionalProperties") if isinstance(source.get(key), dict)]
        if not self._spend(_PART_COST * (sum(sizes) + len(inner))):
            return
        if "prefixItems" in source:
            inner = []
        for key in inner:
            copy[key] = self.add(node.get(key), outer)
        properties = {
            name: self.add(part, outer)
            for name, part in node.get("properties").items()
            if flatten(self._document, part).value.get("readOnly") is not True
        }
        if properties:
            copy["properties"] = properties
        # A name that is not listed here may be a read-only one of another part.
        required = [each.value for each in node.get("required").elements() if isinstance(each.value, str)]
        if required := [name for name in dict.fromkeys(required) if name in properties]:
            copy["required"] = required
        for key in _LISTS:
            if parts := [self.add(part, outer) for part in node.get(key).elements()]:
                # Loosened branches may overlap, which oneOf would refuse.
                copy["anyOf" if key == "oneOf" else key] = parts
        if source.get("nullable") is True and ("allOf" in copy or "anyOf" in copy):
            rules = {key: copy.pop(key) for key in ("allOf", "anyOf") if key in copy}
            copy["anyOf"] = [rules, {"type": "null"}]


def _types(schema: Schema) -> list[str]:
    written = schema.get("type")
    return [each for each in (written[:7] if isinstance(written, list) else [written]) if each in _TYPES]


def _is_small(value: object) -> bool:
    if isinstance(value, float):
        return abs(value) < 1e308
    return value is None or isinstance(value, int) or (isinstance(value, str) and len(value) <= 200)
