"""OpenAPI's parameter styles. Only the style's own punctuation is left unescaped."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

Pairs = list[tuple[str, str]]
"""Names and values, both escaped."""

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # 7.0 passes for an integer in a schema, but not at a server.
    return value if isinstance(value, str) else as_json(value)


def escaped(value: Any) -> str:
    return quote(as_text(value), safe="")


def _items(value: Any, explode: bool, escape: Callable[[Any], str]) -> list[str]:
    if isinstance(value, dict):
        between = "=" if explode else ","
        return [escape(key) + between + escape(item) for key, item in value.items() if item is not None]
    return [escape(item) for item in (value if isinstance(value, list) else [value])]


def in_header(value: Any, explode: bool) -> str:
    return ",".join(_items(value, explode, as_text))


def in_path(name: str, value: Any, style: str, explode: bool) -> str:
    items = _items(value, explode, escaped)
    if style == "label":
        return "." + ("." if explode else ",").join(items)
    if style == "matrix":
        return "".join(f";{key}={item}" for key, item in in_query(name, value, "form", explode))
    return ",".join(items)


def in_query(name: str, value: Any, style: str, explode: bool) -> Pairs:
    if value is None:
        return []
    if style == "deepObject":
        if isinstance(value, dict | list):
            inner = value.items() if isinstance(value, dict) else enumerate(value)
            return [pair for key, item in inner for pair in in_query(f"{name}[{key}]", item, style, explode)]
    elif explode and isinstance(value, dict):
        return [pair for key, item in value.items() for pair in _repeated(key, item)]
    elif explode:
        return _repeated(name, value)
    return [(escaped(name), _DELIMITERS.get(style, ",").join(_items(value, False, escaped)))]


def _repeated(name: str, value: Any) -> Pairs:
    items = value if isinstance(value, list) else [value]
    return [(escaped(name), escaped(item)) for item in items if item is not None]


def joined(pairs: Pairs, between: str = "&") -> str:
    return between.join(f"{name}={value}" for name, value in pairs)
