"""Writes that PostgreSQL could not take, kept in the session's folder for its next holder."""

import json
from base64 import b64decode, b64encode
from pathlib import Path
from typing import NamedTuple

from minimal_agent_plugins._shared.files import replace_file


class Write(NamedTuple):
    name: str
    at: int | None
    """None replaces a document."""
    data: bytes


class Unsent:
    """Those of one lease. Only the very next lease may send them: after that, the session has moved on."""

    def __init__(self, folder: Path, key: int, epoch: int) -> None:
        self._path = folder / f"unsent-{key}-{epoch}.json"

    def save(self, writes: list[Write]) -> None:
        rows = [(name, at, b64encode(data).decode()) for name, at, data in writes]
        replace_file(self._path, json.dumps(rows).encode())

    def load(self) -> list[Write]:
        try:
            rows = json.loads(self._path.read_bytes())
        except FileNotFoundError:
            return []
        return [Write(name, at, b64decode(data)) for name, at, data in rows]

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
