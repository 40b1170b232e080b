"""Values on their way into a script, and out of it."""

import ast
import inspect
import json
from contextlib import suppress
from typing import Any, get_args, get_type_hints

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from minimal_agent.tools import AnyTool

_TEXT = {"type": "string"}
_KINDS = {dict: "object", list: "array", type(None): "null"}


class _NamingDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "string", "format": "decimal"}


def result_schema(tool: AnyTool) -> dict[str, Any]:
    """The JSON Schema of what it returns. Empty if it does not say."""
    hint = _result_hint(tool)
    if not hasattr(tool, "function"):  # a class may render its result as it likes
        return _TEXT if hint is str or tool.category in ("files", "shell") else {}
    try:
        return TypeAdapter(hint).json_schema(mode="serialization", schema_generator=_NamingDecimals)
    except (TypeError, PydanticUserError):
        return {}


def may_return(tool: AnyTool, *kinds: type) -> bool:
    """Whether its annotation names one of them."""

    def names(hint: Any) -> bool:
        return hint in kinds or any(map(names, get_args(hint)))

    return names(_result_hint(tool))


def _result_hint(tool: AnyTool) -> Any:
    try:
        function = inspect.unwrap(getattr(tool, "function", tool.invoke))
        written = inspect.signature(function).return_annotation
        if written is inspect.Signature.empty:
            return Any
        # Only this annotation: a parameter's may name what is imported for the type checker alone.
        holder = type("Holder", (), {"__annotations__": {"result": written}})
        return get_type_hints(holder, getattr(function, "__globals__", {}))["result"]
    except (NameError, TypeError, ValueError):
        return Any


def parse_result(text: str, schema: dict[str, Any]) -> Any:
    """The value that a tool's text stands for."""
    kinds = {each.get("type", "object") for each in schema.get("anyOf", [schema])} if schema else set()
    may_be_text = not kinds or "string" in kinds
    if may_be_text and text == "None" and "null" in kinds:
        return None
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if not may_be_text or _KINDS.get(type(value)) in (kinds or {"object", "array"}) - {"null"}:
            return value
    if not may_be_text:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text)  # True, None and tuples come as Python writes them
    return text


def json_start(value: Any, limit: int) -> str:
    """Its JSON, or a start that is longer than `limit`. A small value can hold one list a billion times."""
    pieces, size = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False, default=_plain).iterencode(value):
        pieces.append(piece)
        size += len(piece)
        if size > limit:
            break
    return "".join(pieces)


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return list(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.attributes if hasattr(value, "attributes") else str(value)
