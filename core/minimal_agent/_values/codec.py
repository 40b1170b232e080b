"""The JSON, hashes and timestamps of stored records."""

import hashlib
import json
import time
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def dump(value: object) -> bytes:
    # backslashreplace writes a lone surrogate as the JSON escape that reads back as itself.
    return _encode(value).encode("utf-8", "backslashreplace")


def load(line: bytes) -> dict[str, Any] | None:
    """The object on a line, or None if it is damaged."""
    try:
        value = from_json(line, cache_strings="keys")
    except ValueError:
        try:  # the fast parser refuses a lone surrogate
            value = json.loads(line)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None


def whole_lines(data: bytes) -> list[bytes]:
    """A stream's lines. The last one counts without its newline only if it is complete."""
    *lines, tail = data.split(b"\n")
    return [*lines, tail] if tail and load(tail) is not None else lines


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def sha256_ref(data: bytes | bytearray) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def timestamp() -> str:
    return _millisecond(time.time_ns() // 1_000_000)


@lru_cache(1)
def _millisecond(since_epoch: int) -> str:
    """Events come in bursts."""
    seconds, milliseconds = divmod(since_epoch, 1000)
    return f"{_second(seconds)}.{milliseconds:03}+00:00"


@lru_cache(1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
