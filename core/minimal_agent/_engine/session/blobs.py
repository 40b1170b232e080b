"""Content that is too big for a message or a record, kept with the session by its hash."""

import hashlib
import re

from ..._storage.store import BLOBS_FOLDER
from ..._storage.writer import Kind, Writer
from ..._values.loops import off_loop


class Blobs:
    """Part of the session's state, shared with its sub-agents and copied by a fork."""

    def __init__(self, writer: Writer | None) -> None:
        self._writer = writer
        self._unwritten: dict[str, bytes] = {}

    def put(self, data: bytes) -> str:
        """Returns its key. It is written before any message or record that follows."""
        key = hashlib.sha256(data).hexdigest()[:32]
        if self._writer:
            with self._writer.held_now():
                self._writer.write(Kind.DATA, f"{BLOBS_FOLDER}/{key}", data)
        else:
            self._unwritten[key] = data
        return key

    async def get(self, key: str) -> bytes | None:
        """None if there is no such blob, or it was changed."""
        if not self._writer or not re.fullmatch("[0-9a-f]{32}", key):
            return self._unwritten.get(key)
        await self._writer.flush()
        records = self._writer.records

        def read() -> bytes | None:
            data = records.read(f"{BLOBS_FOLDER}/{key}")
            return data if hashlib.sha256(data).hexdigest().startswith(key) else None

        return await off_loop(read)
