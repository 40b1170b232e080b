"""Rows are kept by the path of their folder, so they follow a project that is renamed."""

import os
from pathlib import Path

from minimal_agent.session import DEFAULT_DIR, IN_STORE_FILE

from .database import Connection, storable

# Each collection with its newest sessions, by one step through the index for each.
_COLLECTIONS = """
WITH RECURSIVE found AS (
    SELECT min(collection) AS name FROM sessions
    UNION ALL
    SELECT (SELECT min(collection) FROM sessions WHERE collection > name) FROM found WHERE name IS NOT NULL
) SELECT name, array(SELECT id FROM sessions WHERE collection = name ORDER BY id DESC LIMIT 5)
FROM found WHERE name <> %s"""
_MOVE = """
UPDATE {table} AS old SET {place} = %(new)s WHERE {place} = %(old)s
AND ({key}) NOT IN (SELECT {key} FROM {table} WHERE {place} = %(new)s)"""


def follow_move(db: Connection, base_dir: Path) -> None:
    """Take over any collection whose folder is gone, and whose sessions' folders are now in this one."""
    for name, ids in db.execute(_COLLECTIONS, (storable(str(base_dir)),)).fetchall():
        if not os.path.lexists(name) and any((base_dir / id / IN_STORE_FILE).exists() for id in ids):
            _move(db, Path(name), base_dir)


def _move(db: Connection, old: Path, new: Path) -> None:
    def update(table: str, place: str, key: str, old: Path, new: Path) -> None:
        paths = {"old": storable(str(old)), "new": storable(str(new))}
        db.execute(_MOVE.format(table=table, place=place, key=key), paths)

    with db.transaction():
        update("sessions", "collection", "id", old, new)
        update("trigger_sessions", "folder", "trigger", old, new)
        if old.match(str(DEFAULT_DIR)) and new.match(str(DEFAULT_DIR)):
            update("memories", "workspace", "owner, agent, name", old.parents[1], new.parents[1].resolve())
