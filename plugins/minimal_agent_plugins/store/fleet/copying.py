"""Copying sessions between files and PostgreSQL. Both copies share the session's folder, and its `state`."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from minimal_agent import MinimalAgentError, SessionManager
from minimal_agent.audit import verify_session
from minimal_agent.session import has_records
from minimal_agent_plugins._shared.files import replace_file

from ..files import FileStore, make_private_folder
from .postgres.database import Connection, Database, new_token, storable
from .postgres.store import PostgresStore, make_folder

CHUNK_BYTES = 1 << 18
"""So that reading from an offset need not fetch the whole stream."""
# Either of these makes a folder a session, so they are moved in last.
_LAST = ("messages.jsonl", "session.json")
_INSERT = """
INSERT INTO sessions (collection, id, token) VALUES (%(collection)s, %(id)s, %(token)s)
ON CONFLICT DO NOTHING RETURNING key"""
_OURS = "SELECT 1 FROM sessions WHERE collection = %(collection)s AND id = %(id)s AND token = %(token)s"


class AlreadyThereError(MinimalAgentError):
    def __init__(self, session_id: str, where: str) -> None:
        super().__init__(f"Session {session_id} is already in {where}, and is left as it is.")


class Copier:
    def __init__(self, database: Database, base_dir: Path) -> None:
        self._database = database
        self._store = PostgresStore(database)
        self.files = SessionManager(base_dir=base_dir, store=FileStore())
        self.postgres = SessionManager(base_dir=base_dir, store=self._store)

    def to_postgres(self, session_id: str) -> list[str]:
        """Returns what verifying the copy found."""
        owner = self.files.read_meta(session_id).owner
        source, target = self.files.records(session_id), self._store.open(self.postgres.base_dir, session_id)
        values = {**target.named, "token": new_token()}

        def work(db: Connection) -> None:
            with db.transaction():
                if row := db.execute(_INSERT, values).fetchone():
                    with db.cursor().copy("COPY chunks FROM STDIN (FORMAT binary)") as copy:
                        copy.set_types(["bigint", "text", "bigint", "bytea"])
                        for chunk in _chunks(source.directory):
                            copy.write_row((row[0], *chunk))
                elif not db.execute(_OURS, values).fetchone():  # ours, if an attempt lost its answer
                    raise AlreadyThereError(session_id, "PostgreSQL")

        with ExitStack() as held:
            lease = source.lease()
            held.callback(lease.release)
            for name in _files(source.directory):
                if name.endswith(".jsonl"):
                    lease.mend(name)
            self._database.run(work)
            if owner:
                self._store.index_owner(self.postgres.base_dir, session_id, owner)
            make_folder(source.directory, exist_ok=True)
        return verify_session(target).problems

    def to_files(self, session_id: str) -> list[str]:
        """Returns what verifying the copy found."""
        owner = self.postgres.read_meta(session_id).owner
        source, target = self._store.open(self.postgres.base_dir, session_id), self.files.records(session_id)
        folder = target.directory
        with ExitStack() as held:
            held.callback(source.lease().release)
            make_folder(folder, exist_ok=True)
            held.callback(target.lease().release)
            if has_records(folder):
                raise AlreadyThereError(session_id, "files")
            if owner:
                self.files.store.index_owner(self.files.base_dir, session_id, owner)
            staged = Path(held.enter_context(tempfile.TemporaryDirectory(prefix=".copy-", dir=folder)))
            for name in dict.fromkeys([*source.tree(), "messages.jsonl", "calls.jsonl"]):
                _write(staged, name, source.read(name))
            for entry in sorted(staged.iterdir(), key=lambda each: (each.name in _LAST, each.name)):
                if entry.is_dir():  # an earlier attempt may have got this far
                    shutil.rmtree(folder / entry.name, ignore_errors=True)
                entry.replace(folder / entry.name)
        return verify_session(target).problems


def _is_record(name: PurePosixPath) -> bool:
    parts = name.parts
    return not name.is_absolute() and parts[0] != "state" and not any(part.startswith(".") for part in parts)


def _files(root: Path, inside: str = "") -> list[str]:
    names = []
    for path in sorted((root / inside).iterdir()):
        if not _is_record(PurePosixPath(name := inside + path.name)):
            continue
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise MinimalAgentError(f"{path} is no plain file or folder, so its session is not copied.")
        names += _files(root, f"{name}/") if path.is_dir() else [name]
    return names


def _chunks(root: Path) -> Iterator[tuple[str, int, bytes]]:
    for name in _files(root):
        with (root / name).open("rb") as file:
            while data := file.read(CHUNK_BYTES if name.endswith(".jsonl") else -1):
                yield storable(name), file.tell() - len(data), data


def _write(root: Path, name: str, data: bytes) -> None:
    if not _is_record(PurePosixPath(name)):
        raise MinimalAgentError(f"{name!r} cannot name a record, so its session is not copied.")
    make_private_folder((root / name).parent)
    replace_file(root / name, data, 0o600)
