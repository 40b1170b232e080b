"""Tool schemas in the shapes that a vendor accepts. Arguments are still validated against the original."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple
from urllib.parse import unquote

from minimal_agent.llm import BadRequestError

from .aliases import aliased_parameters
from .wire import as_object

Schema = dict[str, Any]

MAX_EXPANDED = 2000
"""The most subschemas that references may expand to. The rest are cut to their type."""
_MAX_REFERENCES = 16  # one inside another

_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", *_DEFINITIONS)
_COMBINED = ("allOf", "anyOf", "oneOf")
_NESTED = (
    *_COMBINED,
    "items",
    "prefixItems",
    "additionalProperties",
    "contains",
    "not",
    "if",
    "then",
    "else",
)


class _Style(NamedTuple):
    inlines: bool = False
    """Each reference is written out, and one that recurs is cut to its type."""
    keeps_beside_reference: bool = False
    types_items: bool = False
    aliases_parameters: bool = False


_STYLES = {
    "anthropic": _Style(keeps_beside_reference=True, aliases_parameters=True),
    "gemini": _Style(inlines=True, types_items=True),
    "ollama": _Style(inlines=True),
}


def rewrite_schema(schema: Mapping[str, Any], dialect: str) -> Schema:
    """A copy with a plain object at its root, `items` in every array, and nothing beside a `$ref`.

    "anthropic", "gemini" and "ollama" have styles of their own. Any other dialect is treated as "openai".
    """
    style = _STYLES.get(dialect, _Style())
    try:
        rewriter = _Rewriter(dict(schema), style)
        made = as_object(rewriter.node(rewriter.root()))
        return aliased_parameters(made) if style.aliases_parameters else made
    except RecursionError:
        raise BadRequestError("A tool's schema is nested too deeply to be sent. Make it flatter.") from None


class _Rewriter:
    def __init__(self, schema: Schema, style: _Style) -> None:
        self._schema = schema
        self._style = style
        self._left = MAX_EXPANDED

    def root(self) -> Schema:
        flat = self._flat(self._schema, ())
        for key in ("enum", "const", "not"):
            flat.pop(key, None)
        return {**flat, "type": "object", "properties": flat.get("properties") or {}}

    def node(self, node: Any, within: tuple[str, ...] = ()) -> Any:
        if isinstance(node, list):
            return [self.node(each, within) for each in node]
        if not isinstance(node, dict):
            return node
        self._left -= bool(within)
        if self._style.inlines and "$ref" in node:
            return self.node(*self._followed(node, within))
        made: Schema = {}
        for key, value in node.items():
            if self._style.inlines and key in (*_DEFINITIONS, "$schema", "discriminator"):
                continue
            if key in _BY_NAME and isinstance(value, dict):
                made[key] = {name: self.node(each, within) for name, each in value.items()}
            else:
                made[key] = self.node(value, within) if key in _NESTED else deepcopy(value)
        if "$ref" in made and len(made) > 1 and not self._style.keeps_beside_reference:
            key = "allOf" if "anyOf" in made else "anyOf"
            made[key] = [*_listed(made.get(key)), {"$ref": made.pop("$ref")}]
        if "array" in _listed(made.get("type")) and not as_object(made.get("items")):
            self._give_items(made)
        return made

    def _give_items(self, array: Schema) -> None:
        if isinstance(array.get("items"), list):  # a tuple, as older drafts write it
            array["prefixItems"] = array["items"]
        array["items"] = {}
        if self._style.types_items:
            anything = [{"type": name} for name in ("string", "number", "boolean", "object")]
            array["items"] = _either(_listed(array.pop("prefixItems", None)) or anything)

    def _followed(self, node: Schema, within: tuple[str, ...]) -> tuple[Schema, tuple[str, ...]]:
        """The node with its reference replaced by what that points at."""
        reference = str(node["$ref"])
        target: Any = self._schema if reference.partition("/")[0] == "#" else {}
        for step in reference.split("/")[1:]:
            parts = {str(i): each for i, each in enumerate(target)} if isinstance(target, list) else target
            target = as_object(parts).get(unquote(step).replace("~1", "/").replace("~0", "~"))
        target = as_object(target)
        if reference in within or len(within) >= _MAX_REFERENCES or self._left <= 0:
            target = {"type": target["type"]} if "type" in target else {}
        own = {key: value for key, value in node.items() if key != "$ref"}
        return _joined(target, own), (*within, reference)

    def _flat(self, node: Schema, within: tuple[str, ...]) -> Schema:
        """One object with the properties of all its branches, which requires what each of them does."""
        self._left -= bool(within)
        if "$ref" in node:
            return self._flat(*self._followed(node, within))
        flat = {key: value for key, value in node.items() if key not in (*_COMBINED, "discriminator")}
        for key in _COMBINED:
            branches = [self._flat(as_object(each), within) for each in _listed(node.get(key))]
            branches = [each for each in branches if "object" in _listed(each.get("type", "object"))]
            for part in branches if key == "allOf" or not branches else [_union(branches)]:
                flat = _joined(part, flat)
        return flat


def _union(branches: list[Schema]) -> Schema:
    choices: dict[str, list[Any]] = {}
    for branch in branches:
        for name, each in as_object(branch.get("properties")).items():
            choices.setdefault(name, []).append(each)
    first, *others = (_listed(branch.get("required")) for branch in branches)
    union: Schema = {"properties": {name: _either(each) for name, each in choices.items()}}
    if required := [name for name in first if all(name in other for other in others)]:
        union["required"] = required
    return union


def _joined(under: Schema, over: Schema) -> Schema:
    both = under | over
    if "properties" in under and "properties" in over:
        ours, theirs = as_object(over["properties"]), as_object(under["properties"])
        shared = {name: as_object(theirs[name]) | as_object(ours[name]) for name in ours if name in theirs}
        both["properties"] = theirs | ours | shared
    if "required" in under and "required" in over:
        names = _listed(under["required"]) + _listed(over["required"])
        both["required"] = list(dict.fromkeys(map(str, names)))
    return both


def _either(schemas: list[Any]) -> Any:
    distinct = list({repr(each): each for each in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
