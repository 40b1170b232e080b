"""The index's file, which processes take turns at. All of it blocks."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from minimal_agent_plugins._shared.log import log

from .api import SearchError

T = TypeVar("T")

# In the file's name, so that two releases on one machine don't undo each other's work.
# Raise it when the tables, the chunks or the terms change.
VERSION = 1
_TABLES = """
BEGIN;
CREATE TABLE collections (id INTEGER PRIMARY KEY, name TEXT UNIQUE, used REAL);
CREATE TABLE documents (collection INTEGER, id TEXT, hash BLOB, PRIMARY KEY (collection, id));
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, collection INTEGER, document TEXT, hash BLOB,
    first_line INTEGER, last_line INTEGER, title TEXT, text TEXT
);
CREATE INDEX chunks_of_document ON chunks (collection, document);
CREATE INDEX chunks_by_hash ON chunks (hash);
CREATE TABLE vectors (hash BLOB, model TEXT, vector BLOB, PRIMARY KEY (hash, model));
PRAGMA user_version = 1;
COMMIT;
"""
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}


class Damaged(SearchError):
    """The file was thrown away. The next sync builds it again."""


def transact(folder: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    """No connection outlives the lock, so a damaged file can be deleted safely."""
    path = folder / f"index-{VERSION}.sqlite"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock"), timeout=120):
            path.touch(0o600)
            try:
                with closing(sqlite3.connect(path)) as db, db:
                    db.execute("PRAGMA secure_delete = ON")
                    if not db.execute("PRAGMA user_version").fetchone()[0]:
                        db.executescript(_TABLES)
                    db.execute("BEGIN")
                    return work(db)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
                    raise
                path.unlink()
                log.warning("%s is damaged, and is built again: %s", path, error)
                raise Damaged(f"The search index was damaged ({error}) and is reset. Try again.") from error
    except (OSError, sqlite3.Error) as error:
        raise SearchError(f"The search index {path} cannot be used: {error}") from error
