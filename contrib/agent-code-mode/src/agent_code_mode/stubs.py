"""Tools as Python functions: their names, and the stubs that the model reads."""

import builtins
import json
import keyword
import re
from collections.abc import Iterable, Mapping
from typing import Any

from minimal_agent import Finish, Handoff, ImagePart
from minimal_agent.tools import AnyTool

from .values import may_return, result_schema

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_TAKEN = {
    *dir(builtins),
    *keyword.kwlist,
    "asyncio",
    "json",
    "re",
    "math",
    "time",
    "datetime",
    "decimal",
    "random",
}
_FACTS = ("pattern", "minimum", "maximum")


def functions_of(tools: Iterable[AnyTool]) -> dict[str, AnyTool]:
    """The tools that a script may call, by the names that it knows them by."""
    found: dict[str, AnyTool] = {}
    # Those that need no new name come first, and so keep theirs.
    for tool in sorted(tools, key=lambda each: not each.name.isidentifier() or each.name in _TAKEN):
        if tool.category in ("delegation", "handoff") or tool.is_from_user:
            continue
        if may_return(tool, Finish, Handoff, ImagePart):  # which a script could not pass on
            continue
        name = re.sub(r"\W|^(?=\d)", "_", tool.name)
        while name in _TAKEN or name in found:
            name += "_"
        found[name] = tool
    return found


def stub(name: str, tool: AnyTool, *, is_offered: bool) -> str:
    """One that `is_offered` as a tool too is described there."""
    declared, result = tool.as_llm_tool(), result_schema(tool)
    schema = declared.parameters
    parameters, lines = [], [declared.description.strip()]
    for key, field in schema.get("properties", {}).items():
        field = field if isinstance(field, dict) else {}
        default = ""
        if key not in schema.get("required", ()):
            default = f" = {field['default']!r}" if "default" in field else " = ..."
        kind = _type(field, schema)
        is_plain = key.isidentifier() and not keyword.iskeyword(key)
        parameters.append(f"{key}: {kind}{default}" if is_plain else f"**{{{key!r}: {kind}{default}}}")
        facts = [field.get("description"), *(f"({each} {field[each]})" for each in _FACTS if each in field)]
        if any(facts):
            lines.append(f"{key}: {' '.join(filter(None, facts))}")
    if schema.get("additionalProperties"):
        parameters.append("**more")
    head = (
        f"async def {name}({', '.join(['*', *parameters] if parameters else [])}) -> {_type(result, result)}:"
    )
    text = "\n".join(filter(None, lines)).replace("\n", "\n    ")
    return f'{head}\n    """{text}"""' if text and not is_offered else f"{head} ..."


def _type(schema: Any, root: Mapping[str, Any], within: tuple[str, ...] = ()) -> str:
    """`within` are the references being expanded, so that a type that holds itself comes to an end."""
    if not isinstance(schema, dict):
        return "Any"
    if isinstance(reference := schema.get("$ref"), str):
        name = reference.rpartition("/")[2]
        if name in within or len(within) > 3:
            return "dict"
        return _type(root.get("$defs", root.get("definitions", {})).get(name), root, (*within, name))
    if "enum" in schema or "const" in schema:
        return f"Literal[{', '.join(map(repr, schema.get('enum') or [schema.get('const')]))}]"
    kind = schema.get("type")
    options = [{**schema, "type": each} for each in kind] if isinstance(kind, list) else None
    if options := options or schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(_type(each, root, within) for each in options))
    if kind == "array":
        return f"list[{_type(schema.get('items'), root, within)}]"
    if fields := schema.get("properties"):
        pairs = []
        for key, field in fields.items():
            text = _type(field, root, within)
            if isinstance(field, dict) and field.get("description"):
                text = _annotated(text, field["description"])
            text = text if key in schema.get("required", ()) else f"NotRequired[{text}]"
            pairs.append(f"{json.dumps(key, ensure_ascii=False)}: {text}")
        return f"TypedDict[{{{', '.join(pairs)}}}]"
    if kind == "object":
        return f"dict[str, {_type(schema.get('additionalProperties'), root, within)}]"
    text = _SCALARS.get(str(kind), "Any")
    return _annotated(text, schema["format"]) if "format" in schema and kind != "null" else text


def _annotated(kind: str, remark: str) -> str:
    return f"Annotated[{kind}, {json.dumps(remark, ensure_ascii=False)}]"
