"""JSON as servers accept it, and as they really send it."""

import json
import math
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json, to_json

from minimal_agent.llm import BadRequestError

_AMOUNTS = int, float, str


def dump(value: object) -> bytes:
    """Strict JSON: a lone surrogate becomes U+FFFD, and a number that is not finite becomes null."""
    try:
        return to_json(value, inf_nan_mode="null")
    except ValueError:
        pass
    try:
        return to_json(_well_formed(value), inf_nan_mode="null")
    except (ValueError, RecursionError) as error:
        raise BadRequestError(
            f"The request cannot be written as JSON ({error}). Use plain values in options and tools."
        ) from None


def whole_characters(text: str) -> str:
    """Reunite a surrogate pair that arrived in two chunks. A lone half becomes U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _well_formed(value: object) -> object:
    if isinstance(value, str):
        return value if value.isascii() else whole_characters(value)
    if isinstance(value, list | tuple):
        return [_well_formed(item) for item in value]
    if isinstance(value, dict | Mapping):
        return {_well_formed(key): _well_formed(item) for key, item in value.items()}
    return value


def load(data: bytes) -> Any:
    """Raise `ValueError` unless the bytes are JSON."""
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:
        # The fast parser refuses half of a surrogate pair, whose other half may be in the next chunk.
        try:
            return json.loads(data.decode("utf-8", "replace"), strict=False)
        except RecursionError:
            raise ValueError("nested too deeply") from None


def as_object(value: object) -> dict[str, Any]:
    """A JSON value if it is an object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    """A JSON value if it is a string, or else an empty one."""
    return value if isinstance(value, str) else ""


def as_amount(value: object) -> float | None:
    """A finite number that is not negative, also when it is quoted."""
    if not isinstance(value, _AMOUNTS) or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < math.inf else None


def as_count(value: object) -> int | None:
    """A JSON value as a count, if it is one."""
    number = None if value is None else as_amount(value)
    return None if number is None else int(number)


def as_list(value: object) -> list[dict[str, Any]]:
    """The objects of a JSON array."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
