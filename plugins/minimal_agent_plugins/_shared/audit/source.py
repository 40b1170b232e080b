"""Reading one scope's audit streams, from a folder or a session."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Union

from minimal_agent._storage.log import Log, _collector_paused
from minimal_agent._storage.store import BLOBS_FOLDER
from minimal_agent._values.codec import digest, load, whole_lines
from minimal_agent.errors import SessionNotFoundError
from minimal_agent.session import (
    IN_STORE_FILE,
    DirectoryReader,
    Records,
    RecordsReader,
    Session,
    SessionManager,
    has_records,
)

Where = Union[str, "os.PathLike[str]", Session, Records, "Source"]
"""A session's or a sub-agent's folder, or a session."""
_OF_A_ROOT = ("session.json", IN_STORE_FILE)


class Source:
    """A scope within a session's records. Each stream is read once."""

    def __init__(self, reader: RecordsReader, directory: Path, prefix: str = "") -> None:
        self.reader = reader
        self.directory = directory
        self.prefix = prefix
        self.damage: list[str] = []
        self._records: dict[str, list[dict[str, Any]]] = {}

    @classmethod
    def of(cls, where: Where) -> "Source":
        """The source for a session, its records or a folder. Raises `SessionNotFoundError`."""
        if isinstance(where, Source):
            return where
        if isinstance(where, str | os.PathLike):
            path = root = Path(where).absolute()
            while root.parent.name == "agents" and not any((root / each).exists() for each in _OF_A_ROOT):
                root = root.parent.parent
            source = cls(_reader_of(root), path, "".join(f"{part}/" for part in path.relative_to(root).parts))
            # In another store, it may have no folder.
            if not path.is_dir() and not source.read("agent.json") and not source.read("session.json"):
                raise SessionNotFoundError(f"There is no session folder at {path}.")
            return source
        records = where if isinstance(where, Records) else where.records
        return cls(records, records.directory)

    def read(self, name: str) -> bytes:
        """The bytes of one of this scope's streams or files."""
        return self.reader.read(self.prefix + name)

    def blob(self, key: str) -> bytes | None:
        """What the session's `Blobs` kept under a key. None if it is missing or was changed."""
        if not re.fullmatch("[0-9a-f]{32}", key):
            return None
        data = self.reader.read(f"{BLOBS_FOLDER}/{key}")
        return data if digest(data).hex().startswith(key) else None

    def records(self, stream: str) -> list[dict[str, Any]]:
        """A stream's lines as dicts. One that is damaged is left out, and noted in `damage`."""
        if stream not in self._records:
            lines = whole_lines(self.read(stream))
            with _collector_paused():
                loaded = [load(line) for line in lines]
            self.damage += [
                f"{stream} line {n} is damaged" for n, each in enumerate(loaded, 1) if each is None
            ]
            self._records[stream] = [each for each in loaded if each is not None]
        return self._records[stream]

    def latest_first(self, stream: str) -> Iterator[dict[str, Any]]:
        """A stream's lines as dicts, from its end. Each is parsed only when it is asked for."""
        data = self.read(stream)
        end = len(data)
        while end > 0:
            start = data.rfind(b"\n", 0, end - 1) + 1
            if (record := load(data[start:end])) is not None:
                yield record
            end = start

    @cached_property
    def meta(self) -> dict[str, Any]:
        """The session's `session.json`. Empty if it is damaged."""
        return load(self.reader.read("session.json")) or {}

    @cached_property
    def lines(self) -> list[bytes]:
        return whole_lines(self.read("messages.jsonl"))

    @cached_property
    def log(self) -> Log:
        return Log.read(self.reader, self.prefix)

    @cached_property
    def held(self) -> bool:
        return self.reader.held()

    def children(self) -> list["Source"]:
        """The sub-agents that this scope started itself."""
        names = self.reader.names(f"{self.prefix}agents")
        return [
            Source(self.reader, self.directory / "agents" / name, f"{self.prefix}agents/{name}/")
            for name in names
        ]

    def tree(self) -> list["Source"]:
        """This scope and every sub-agent's below it."""
        return [self, *(scope for child in self.children() for scope in child.tree())]


def _reader_of(folder: Path) -> RecordsReader:
    """The records of the session with this folder, wherever they are kept."""
    if not folder.exists():
        return SessionManager.store_at(folder.parent).open(folder.parent, folder.name)
    if not (folder / IN_STORE_FILE).exists():
        return DirectoryReader(folder)
    store = SessionManager.store_at(folder.parent)
    records = store.open(folder.parent, folder.name)
    if records.read("session.json"):
        return records
    if has_records(folder):
        return DirectoryReader(folder)
    raise SessionNotFoundError(f"The records of {folder} are in a store that these settings do not name.")


def read_events(session_dir: Where) -> list[dict[str, Any]]:
    """The recorded events, oldest first."""
    return Source.of(session_dir).records("events.jsonl")


def read_call_records(session_dir: Where) -> list[dict[str, Any]]:
    """One record for each model call, oldest first."""
    return Source.of(session_dir).records("calls.jsonl")


def read_run_records(session_dir: Where) -> list[dict[str, Any]]:
    """One record for each run, oldest first: its opening line, with its closing line over it."""
    runs: dict[str, dict[str, Any]] = {}
    for record in Source.of(session_dir).records("runs.jsonl"):
        run = runs.setdefault(str(record.get("run_id")), {})
        run.update(record)
        run.pop("phase", None)
    return list(runs.values())


def read_agent_meta(session_dir: Where) -> dict[str, Any] | None:
    """A sub-agent's `agent.json`, or None for a session's own folder."""
    source = Source.of(session_dir)
    meta = load(source.read("agent.json"))
    if meta and meta.get("status") == "running" and not source.held:
        meta["status"] = "interrupted"
    return meta


def find_agent_scope(session_dir: Where, agent_id: str) -> Path | None:
    """The folder of a sub-agent, at any depth."""
    folders = (scope.directory for scope in Source.of(session_dir).tree()[1:])
    return next((folder for folder in folders if folder.name == agent_id), None)
