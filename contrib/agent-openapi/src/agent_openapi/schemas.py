"""An operation's schemas as plain JSON Schema, with no references and a bounded size.

Whatever is left out makes the schema looser, never stricter: the server has the last word.
"""

from collections import deque
from functools import cached_property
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
_SINGLES = ("items", "additionalProperties")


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

    def __init__(self, parts: "Parts") -> None:
        self._parts = parts
        self._left = BUDGET
        self._queue: deque[tuple[Schema, _Part, tuple[object, ...]]] = deque()

    def add(self, node: Node) -> Schema:
        """A schema that `finish` fills in."""
        return self._add(self._parts.of(node), ())

    def _add(self, part: "_Part", outer: tuple[object, ...]) -> Schema:
        copy: Schema = {}
        self._queue.append((copy, part, outer))
        return copy

    def finish(self) -> None:
        while self._queue:
            copy, part, outer = self._queue.popleft()
            copy.update(part.keywords)
            if part.choices and self._spend(part.choices_cost):
                copy["enum"] = part.choices
            if not outer and part.top_text:
                copy.setdefault("description", part.top_text)
            # Half of the budget is kept for the shape, which matters more.
            elif part.text and self._left > BUDGET // 2 and self._spend(len(part.text)):
                copy["description"] = part.text
            if part.reference and part.reference in outer:
                name = str(part.reference).rpartition("/")[2][:100]
                copy["description"] = f"Another {name}, shaped like the one that holds it."
            elif part.cost and len(outer) < _MAX_DEPTH and self._spend(part.cost):
                self._copy_inner(copy, part, (*outer, part.reference))
            if part.is_array:
                copy.setdefault("items", {})  # Some vendors refuse an array without it.

    def _spend(self, cost: int) -> bool:
        if cost > self._left:
            return False
        self._left -= cost
        return True

    def _copy_inner(self, copy: Schema, part: "_Part", outer: tuple[object, ...]) -> None:
        for key, each in part.singles.items():
            copy[key] = self._add(each, outer)
        if part.properties:
            copy["properties"] = {name: self._add(each, outer) for name, each in part.properties.items()}
        if part.required:
            copy["required"] = part.required
        for key, parts in part.lists.items():
            # Loosened branches may overlap, which oneOf would refuse.
            copy["anyOf" if key == "oneOf" else key] = [self._add(each, outer) for each in parts]
        if part.is_nullable and ("allOf" in copy or "anyOf" in copy):
            rules = {key: copy.pop(key) for key in ("allOf", "anyOf") if key in copy}
            copy["anyOf"] = [rules, {"type": "null"}]


class Parts:
    """A document's schemas, each read once, however many operations reach it."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._read: dict[tuple[int, str], _Part] = {}

    def of(self, node: Node) -> "_Part":
        key = id(node.value), node.uri
        if key not in self._read:
            self._read[key] = _Part(self, node)
        return self._read[key]


class _Part:
    """One schema. Those inside it are read when a copy first has room for them."""

    def __init__(self, parts: Parts, written: Node) -> None:
        self._parts = parts
        self._written = written  # kept, so that no other value gets its id
        self._node = flatten(parts.document, written)
        source = self._node.value
        self.reference = written.get("$ref").value
        self.keywords, self.choices = _keywords(source), _choices(source)
        self.choices_cost = len(str(self.choices))
        self.top_text, self.text = _text(source, 500), _text(source, 200)
        self.is_array = "array" in _types(source)
        self.is_nullable = source.get("nullable") is True
        self.is_read_only = source.get("readOnly") is True
        wide = [source.get(key) for key in ("properties", "required", *_LISTS)]
        self._singles = [key for key in _SINGLES if isinstance(source.get(key), dict)]
        size = sum(len(each) for each in wide if isinstance(each, dict | list))
        self.cost = _PART_COST * (size + len(self._singles))

    @cached_property
    def singles(self) -> "dict[str, _Part]":
        keys = () if "prefixItems" in self._node.value else self._singles
        return {key: self._parts.of(self._node.get(key)) for key in keys}

    @cached_property
    def properties(self) -> "dict[str, _Part]":
        named = {name: self._parts.of(each) for name, each in self._node.get("properties").items()}
        return {name: each for name, each in named.items() if not each.is_read_only}

    @cached_property
    def required(self) -> list[str]:
        # A name that is not listed here may be a read-only one of another part.
        names = [each.value for each in self._node.get("required").elements() if isinstance(each.value, str)]
        return [name for name in dict.fromkeys(names) if name in self.properties]

    @cached_property
    def lists(self) -> "dict[str, list[_Part]]":
        found = {key: [self._parts.of(each) for each in self._node.get(key).elements()] for key in _LISTS}
        return {key: parts for key, parts in found.items() if parts}


def _keywords(source: Schema) -> Schema:
    copy: Schema = {}
    if types := _types(source):
        types = list(dict.fromkeys(types + (["null"] if source.get("nullable") is True else [])))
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
    return copy


def _choices(source: Schema) -> list[Any]:
    choices = [source["const"]] if "const" in source else source.get("enum")
    if not (isinstance(choices, list) and 0 < len(choices) <= 300 and all(map(_is_small, choices))):
        return []
    is_nullable = source.get("nullable") is True
    if _types(source) == ["string"] and not is_nullable:  # YAML's authors forget the quotes round 1 and true
        choices = [str(each).lower() if isinstance(each, int | float) else each for each in choices]
    return choices + [None] * (is_nullable and None not in choices)


def _text(source: Schema, length: int) -> str:
    description = source.get("description")
    notes = [description[:length].strip()] if isinstance(description, str) else []
    # As words, since a checker here would read a format or a pattern differently from the server.
    notes += [f"({key}: {source[key]})" for key in ("format", "pattern") if _is_small(source.get(key, []))]
    return " ".join(notes).strip()


def _types(schema: Schema) -> list[str]:
    written = schema.get("type")
    return [each for each in (written[:7] if isinstance(written, list) else [written]) if each in _TYPES]


def _is_small(value: object) -> bool:
    if isinstance(value, float):
        return abs(value) < 1e308
    return value is None or isinstance(value, int) or (isinstance(value, str) and len(value) <= 200)
