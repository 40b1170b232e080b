"""The logs of the sessions that were last closed, so that opening one again reads only what is new."""

import os
import threading
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

from .log import Log
from .pieces import PieceTable

MAX_SESSIONS = 256
MAX_BYTES = 16 << 20
"""Of their transcripts and journals. Parsed and encoded, they take several times that."""


class Recent(NamedTuple):
    log: Log
    pieces: PieceTable | None
    blobs: set[bytes]
    """The digests of the audit's blobs that are known to be stored."""

    @property
    def size(self) -> int:
        return sum(self.log.offsets.values()) + self.log.memo_bytes


class RecentSessions:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[Path, Recent] = OrderedDict()
        self._size = 0

    def keep(self, directory: Path, recent: Recent) -> None:
        with self._lock:
            self._remove(directory)
            if recent.size > MAX_BYTES:
                return
            self._kept[directory] = recent
            self._size += recent.size
            while self._size > MAX_BYTES or len(self._kept) > MAX_SESSIONS:
                self._remove(next(iter(self._kept)))

    def take(self, directory: Path) -> Recent | None:
        """It is the caller's alone from then on."""
        with self._lock:
            return self._remove(directory)

    def _remove(self, directory: Path) -> Recent | None:
        recent = self._kept.pop(directory, None)
        self._size -= recent.size if recent else 0
        return recent


recent_sessions = RecentSessions()

os.register_at_fork(after_in_child=recent_sessions.clear)  # another thread may have had the lock
