"""Sessions that live in this process only."""

import logging
import os
import secrets
import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from .._values.codec import load
from ..errors import ConfigError, SessionBusyError, SessionNotFoundError
from .meta import META
from .recent import recent_sessions
from .store import Lease, Records, Store

_Key = tuple[Path, str]


class _Stored:
    """One session."""

    def __init__(self) -> None:
        self.files: dict[str, bytearray] = {}
        self.size = 0
        self.held = False
        self.waits = False
        self.owners: set[str] = set()
        self.state_dir: Path | None = None


class MemoryStore(Store):
    """Past `max_bytes`, it drops the sessions that were written longest ago."""

    in_memory = True
    makes_folders = False

    def __init__(self, max_bytes: int | None = None) -> None:
        if max_bytes is not None and (not isinstance(max_bytes, int) or max_bytes < 1):
            raise ConfigError(
                f"max_bytes is a whole number above 0, or None for no limit, not {max_bytes!r}."
            )
        self.base_dir = Path(os.devnull, f"minimal-agent-{secrets.token_hex(8)}")
        """A name for its sessions, under which nothing can be created."""
        self._listeners: list[Callable[[Path, str], None]] = []
        self._max_bytes = max_bytes
        self._sessions: OrderedDict[_Key, _Stored] = OrderedDict()
        self._size = 0
        self._warned = False
        self._lock = threading.RLock()

    def create(self, base_dir: Path, session_id: str) -> Records:
        with self._lock:
            if (base_dir, session_id) in self._sessions:
                raise FileExistsError(f"There is already a session {session_id}.")
            self._sessions[base_dir, session_id] = _Stored()
        return self.open(base_dir, session_id)

    def open(self, base_dir: Path, session_id: str) -> Records:
        return _MemoryRecords(self, (base_dir, session_id))

    def ids(self, base_dir: Path) -> list[str]:
        with self._lock:
            return [session_id for folder, session_id in self._sessions if folder == base_dir]

    def index_owner(self, base_dir: Path, session_id: str, owner: str) -> None:
        self._require((base_dir, session_id)).owners.add(owner)

    def unindex_owner(self, base_dir: Path, session_id: str, owner: str) -> None:
        self._require((base_dir, session_id)).owners.discard(owner)

    def owned(self, base_dir: Path, owner: str) -> Mapping[str, bytes]:
        with self._lock:
            theirs = [key for key, stored in self._sessions.items() if owner in stored.owners]
        return {session_id: b"" for folder, session_id in theirs if folder == base_dir}

    def delete(self, base_dir: Path, session_id: str) -> None:
        with self._lock:
            if self._require((base_dir, session_id)).held:
                raise SessionBusyError(session_id)
            self._remove((base_dir, session_id))

    def on_delete(self, listener: Callable[[Path, str], None]) -> None:
        self._listeners.append(listener)

    def _require(self, key: _Key) -> _Stored:
        if stored := self._sessions.get(key):
            return stored
        raise SessionNotFoundError(f"Session {key[1]} was deleted, or dropped from memory to make room.")

    def _remove(self, key: _Key) -> None:
        self._size -= self._sessions.pop(key).size
        recent_sessions.take(key[0] / key[1])
        for listener in self._listeners:
            listener(*key)

    def _make_room(self, in_use: _Key) -> None:
        """Those that are being written, wait for an answer or were only just created always stay."""
        self._sessions.move_to_end(in_use)
        while self._max_bytes and self._size > self._max_bytes:
            idle = (
                key for key, each in self._sessions.items() if each.size and not (each.held or each.waits)
            )
            oldest = next(idle, None)
            if oldest is None:
                return
            self._remove(oldest)
            if not self._warned:
                self._warned = True
                logging.getLogger("minimal_agent").warning(
                    "The sessions in memory have reached %s bytes, so the least recently used are being "
                    "dropped. Delete those that are done, or raise SessionManager.in_memory(max_bytes=...).",
                    f"{self._max_bytes:,}",
                )


class _MemoryRecords(Records):
    in_memory = True

    def __init__(self, store: MemoryStore, key: _Key) -> None:
        self._store, self._key = store, key
        self.directory = key[0] / key[1]

    def _files(self) -> dict[str, bytearray]:
        stored = self._store._sessions.get(self._key)
        return stored.files if stored else {}

    def read(self, name: str, start: int = 0) -> bytes:
        with self._store._lock:
            return bytes(self._files().get(name, b"")[start:])

    def names(self, folder: str) -> list[str]:
        prefix = folder.rstrip("/") + "/"
        with self._store._lock:
            inside = [name.removeprefix(prefix) for name in self._files() if name.startswith(prefix)]
        return sorted({name.partition("/")[0] for name in inside})

    def held(self) -> bool:
        stored = self._store._sessions.get(self._key)
        return bool(stored and stored.held)

    def annotate(self, document: str, data: bytes) -> None:
        with self._store._lock:
            _MemoryLease(self._store, self._key, self._store._require(self._key)).put(document, data)

    def lease(self) -> Lease:
        with self._store._lock:
            stored = self._store._require(self._key)
            if stored.held:
                raise SessionBusyError(self._key[1])
            stored.held = True
        return _MemoryLease(self._store, self._key, stored)

    def state_dir(self) -> Path:
        """A temporary folder, which goes with the session."""
        with self._store._lock:
            stored = self._store._require(self._key)
            if stored.state_dir is None:
                stored.state_dir = Path(tempfile.mkdtemp(prefix="minimal-agent-"))
                weakref.finalize(stored, shutil.rmtree, stored.state_dir, ignore_errors=True)
            return stored.state_dir

    def existing_state_dir(self) -> Path | None:
        stored = self._store._sessions.get(self._key)
        return stored.state_dir if stored else None


class _MemoryLease(Lease):
    appends_quickly = True

    def __init__(self, store: MemoryStore, key: _Key, stored: _Stored) -> None:
        self._store, self._key, self._stored = store, key, stored
        self._released = False

    def mend(self, stream: str) -> int:
        return len(self._stored.files.get(stream, b""))

    def append(self, stream: str, data: bytes, at: int) -> None:
        with self._store._lock:
            if self.mend(stream) != at:
                raise SessionBusyError(self._key[1])
            self._stored.files.setdefault(stream, bytearray()).extend(data)
            self._grow(len(data))

    def put(self, document: str, data: bytes, *, durable: bool = True) -> None:
        with self._store._lock:
            before = self.mend(document)
            self._stored.files[document] = bytearray(data)
            if document == META:
                self._stored.waits = bool((load(data) or {}).get("questions"))
            self._grow(len(data) - before)

    def sync(self, streams: Iterable[str]) -> None:
        """Nothing here outlasts the process."""

    def release(self) -> None:
        if not self._released:
            self._released, self._stored.held = True, False

    def _grow(self, size: int) -> None:
        self._stored.size += size
        self._store._size += size
        self._store._make_room(self._key)
