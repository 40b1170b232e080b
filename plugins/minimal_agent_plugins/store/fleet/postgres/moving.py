"""Rows that are kept by their folder's path follow it when it is renamed, and can be moved to a project."""

import os
from pathlib import Path

from minimal_agent.session import DEFAULT_DIR, IN_STORE_FILE
from minimal_agent_plugins._shared.log import log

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

# So that each session's cap goes on counting.
_MOVE_SPEND = """
WITH moved AS (DELETE FROM ledger_totals WHERE starts_with(account, %(old)s) RETURNING *)
INSERT INTO ledger_totals AS own
SELECT %(new)s || substr(account, length(%(old)s) + 1), usd, tokens FROM moved
ON CONFLICT (account) DO UPDATE SET usd = own.usd + excluded.usd, tokens = own.tokens + excluded.tokens"""


def follow_move(db: Connection, base_dir: Path) -> None:
    """Take over any collection whose folder is gone, and whose sessions' folders are now in this one."""
    for name, ids in db.execute(_COLLECTIONS, (storable(str(base_dir)),)).fetchall():
        if not os.path.lexists(name) and any((base_dir / id / IN_STORE_FILE).exists() for id in ids):
            workspace = str(base_dir.parents[1].resolve()) if base_dir.match(str(DEFAULT_DIR)) else None
            _move(db, Path(name), str(base_dir), workspace)


def warn_of_sessions_left(db: Connection, base_dir: Path) -> None:
    """They are not moved unasked, since another program in the same folder may be using them."""
    if db.execute("SELECT FROM sessions WHERE collection = %s LIMIT 1", (storable(str(base_dir)),)).rowcount:
        log.warning(
            "PostgreSQL has sessions under the path %s, which are not this project's. If they should be, "
            "stop what uses them and run: minimal-agent fleet move-sessions",
            base_dir,
        )


def move_to_project(db: Connection, base_dir: Path, project: str) -> int:
    """Returns how many sessions moved. One whose id the project has already stays."""
    return _move(db, base_dir, project, project)


def _move(db: Connection, old: Path, collection: str, workspace: str | None) -> int:
    """`workspace` is where the memories go."""

    def update(table: str, place: str, key: str, old: Path, new: str) -> int:
        names = {"old": storable(str(old)), "new": storable(new)}
        return db.execute(_MOVE.format(table=table, place=place, key=key), names).rowcount

    with db.transaction():
        moved = update("sessions", "collection", "id", old, collection)
        update("trigger_sessions", "folder", "trigger", old, collection)
        if workspace and old.match(str(DEFAULT_DIR)):
            update("memories", "workspace", "owner, agent, name", old.parents[1], workspace)
        db.execute(
            _MOVE_SPEND, {"old": storable(f"session:{old}/"), "new": storable(f"session:{collection}/")}
        )
    return moved
