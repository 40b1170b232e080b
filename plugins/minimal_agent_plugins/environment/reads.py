"""Which files were read, from Linux's inotify. Elsewhere it reports none."""

import ctypes
import os
import struct
import sys
from contextlib import suppress

_IN_ACCESS = 1
_EVENT = struct.Struct("iIII")


class ReadWatcher:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._queue = -1
        self._names: dict[int, str] = {}

    def watch(self, file: str, name: str) -> None:
        """Report reads of `file` as `name`."""
        if sys.platform == "linux":
            if self._queue < 0:
                self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            self._names[self._libc.inotify_add_watch(self._queue, os.fsencode(file), _IN_ACCESS)] = name

    def take(self) -> set[str]:
        """Those read since the last call."""
        found = set()
        with suppress(BlockingIOError):
            while self._queue >= 0:
                for watch, mask, _, _ in _EVENT.iter_unpack(os.read(self._queue, 4096 * _EVENT.size)):
                    if mask & _IN_ACCESS:
                        found.add(self._names.get(watch, ""))
        return found

    def close(self) -> None:
        queue, self._queue = self._queue, -1
        if queue >= 0:
            os.close(queue)
