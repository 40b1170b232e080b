"""A tool's return value as text for the model."""

import dataclasses
import json
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python


def render_result(value: object) -> str:
    """JSON for containers and for whatever holds a pydantic model, whose repr shows excluded fields."""
    has_own_text = type(value).__str__ is not object.__str__
    if isinstance(value, BaseModel | dict | list) or (not has_own_text and _holds_model(value)):
        return json.dumps(to_jsonable_python(_plain(value), fallback=str), ensure_ascii=False)
    return str(value)


def _plain(value: Any) -> Any:
    """With bytes that are not text named by their size, and without fields that a dataclass hides."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return f"<{len(value)} bytes>"
    if dataclasses.is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return _plain(_shown_fields(value))
    return value


def _holds_model(value: Any) -> bool:
    if dataclasses.is_dataclass(value):
        value = _shown_fields(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_model, value))
    return isinstance(value, BaseModel)


def _shown_fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
