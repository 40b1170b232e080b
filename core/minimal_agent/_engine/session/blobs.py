"""Content that is too big for a message or a record, kept with the session by its hash."""

import hashlib
import re

from ..._storage.log import Log
from ..._storage.store import BLOBS_FOLDER
from ..._storage.writer import Kind, Writer
from ..._values.loops import off_loop

KEPT_BYTES = 4 << 20


class _Read:
    """The blobs that are kept. As a memo of the log, it passes to the process's next handle."""

    def __init__(self) -> None:
        self.by_key: dict[str, bytes] = {}
        self.extra_bytes = 0

    def keep(self, key: str, data: bytes) -> None:
        if key not in self.by_key and self.extra_bytes + len(data) <= KEPT_BYTES:
            self.by_key[key] = data
            self.extra_bytes += len(data)


class Blobs:
    """Part of the session's state, shared with its sub-agents and copied by a fork."""

    def __init__(self, writer: Writer | None, log: Log | None = None) -> None:
        self._writer = writer
        self._log = log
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

    async def get_and_keep(self, key: str) -> bytes | None:
        """For one that every run wants. The first 4 MB of those stay in memory while the session does."""
        known = self._log.memo(_Read) if self._log and self._writer else _Read()
        data = known.by_key.get(key) or await self.get(key)
        if data is not None:
            known.keep(key, data)
        return data
