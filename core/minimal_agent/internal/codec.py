"""The JSON, hashes and timestamps of stored records."""

import hashlib
import json
from datetime import UTC, datetime

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def dump(value: object) -> bytes:
    # backslashreplace writes a lone surrogate as the JSON escape that reads back as itself.
    return _encode(value).encode("utf-8", "backslashreplace")


def sha256_ref(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
