"""What all of a user's processes agree on: who took an occurrence, and which session is a trigger's.

Every function blocks.
"""

import sqlite3
from contextlib import closing
from typing import Any

from minimal_agent import MinimalAgentError
from minimal_agent.config import user_dir

_TABLES = """
CREATE TABLE IF NOT EXISTS claims (
    trigger TEXT, occurrence TEXT, until REAL, PRIMARY KEY (trigger, occurrence)
);
CREATE INDEX IF NOT EXISTS claims_until ON claims (until);
CREATE TABLE IF NOT EXISTS sessions (trigger TEXT, folder TEXT, session TEXT, PRIMARY KEY (trigger, folder));
"""


def _run(statement: str, *values: object) -> list[Any]:
    path = user_dir() / "triggers.sqlite"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=10, isolation_level=None)) as database:
            database.executescript(_TABLES)
            return database.execute(statement, values).fetchall()
    except (sqlite3.Error, OSError) as error:
        raise MinimalAgentError(f"Cannot use {path}: {error}.") from error


def claim(trigger: str, occurrence: str, now: float, seconds: float) -> bool:
    """True for the first to ask. The claim is remembered for `seconds`."""
    _run("DELETE FROM claims WHERE until < ?", now)
    return bool(
        _run("INSERT OR IGNORE INTO claims VALUES (?, ?, ?) RETURNING 1", trigger, occurrence, now + seconds)
    )


def admit(trigger: str, now: float, limit: int, seconds: float) -> float:
    """Take one of the `limit` places that there are in any `seconds`. Returns 0, or how long to wait."""
    places = f"rate {trigger}"
    taken = "FROM claims WHERE trigger = ?1 AND until > ?2"
    take = f"INSERT INTO claims SELECT ?1, hex(randomblob(16)), ?3 WHERE (SELECT count(*) {taken}) < ?4"
    if _run(f"{take} RETURNING 1", places, now, now + seconds, limit):
        return 0
    return float(_run(f"SELECT min(until) {taken}", places, now)[0][0] or now + 1) - now


def release(trigger: str, occurrence: str) -> None:
    _run("DELETE FROM claims WHERE trigger = ? AND occurrence = ?", trigger, occurrence)


def sessions(folder: str) -> dict[str, str]:
    return dict(_run("SELECT trigger, session FROM sessions WHERE folder = ?", folder))


def assign(trigger: str, folder: str, session: str) -> None:
    _run("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)", trigger, folder, session)
