"""A tool's return value as text and media for the model."""

import dataclasses
import json
from collections.abc import Iterator, MappingView
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..._values.messages import AudioPart, ContentPart, FilePart, ImagePart, TextPart

MAX_YIELDED = 100_000
"""A generator may have no end."""

_MEDIA = (ImagePart, AudioPart, FilePart)
_SEQUENCES = (list, tuple, set, frozenset, MappingView)


def render_result(value: object) -> str:
    """JSON for containers, and for whatever holds a value whose repr would mislead."""
    if isinstance(value, str):
        return str(value)
    has_own_text = type(value).__str__ is not object.__str__ and not _is_special(value)
    is_data = (_is_special(each) or _is_plain_dataclass(each) for each in _within(value))
    if not isinstance(value, dict | list) and (has_own_text or not any(is_data)):
        return str(value)
    plain = _plain(value)
    if isinstance(plain, str):
        return plain
    return json.dumps(to_jsonable_python(plain, fallback=_unknown), ensure_ascii=False)


def media_in(value: object) -> list[ContentPart]:
    """The images, sounds and files in a result, in the order in which its text names them."""
    return [] if isinstance(value, str) else [each for each in _within(value) if isinstance(each, _MEDIA)]


def first_values(values: Iterator[Any]) -> list[Any]:
    """What an iterator yields, up to a limit."""
    taken = list(islice(values, MAX_YIELDED + 1))
    if len(taken) > MAX_YIELDED:
        taken[-1] = f"<stopped after {MAX_YIELDED:,} values>"
    return taken


def _plain(value: Any) -> Any:
    """With media and binary data only named, and without fields that a dataclass hides."""
    if isinstance(value, str | int | float):
        return value
    if _is_numpy(value):
        value = value.tolist()
    if isinstance(value, dict):
        return {key.item() if _is_numpy(key) else key: _plain(item) for key, item in value.items()}
    if isinstance(value, _SEQUENCES):
        return [_plain(item) for item in value]  # type: ignore[union-attr]
    if isinstance(value, Iterator):
        return _plain(first_values(value))
    if isinstance(value, TextPart):
        return value.text
    if isinstance(value, _MEDIA):
        return f"<{type(value).__name__.removesuffix('Part').lower()} attached below>"
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return f"<{len(value)} bytes>"
    if _is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return _plain(_shown_fields(value))
    return value


def _unknown(value: Any) -> Any:
    return _plain(value) if _is_numpy(value) else str(value)


def _is_special(value: object) -> bool:
    """A model's repr shows its excluded fields, an array's drops values, and a generator's has none."""
    return isinstance(value, BaseModel | Iterator | MappingView | bytes | bytearray) or _is_numpy(value)


def _is_numpy(value: object) -> bool:
    return type(value).__module__.startswith("numpy") and hasattr(value, "tolist")


def _is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _is_plain_dataclass(value: object) -> bool:
    """Not one with a repr of its own, which may hide a field. The one that `dataclass` writes is wrapped."""
    return _is_dataclass(value) and hasattr(type(value).__repr__, "__wrapped__")


def _within(value: Any) -> Iterator[Any]:
    """The value, and all that it holds."""
    yield value
    if _is_dataclass(value):
        value = _shown_fields(value)
    if isinstance(value, dict):
        value = value.values()
    if isinstance(value, _SEQUENCES):
        for item in value:  # type: ignore[union-attr]
            yield from _within(item)


def _shown_fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
