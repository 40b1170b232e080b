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


def release(trigger: str, occurrence: str) -> None:
    _run("DELETE FROM claims WHERE trigger = ? AND occurrence = ?", trigger, occurrence)


def sessions(folder: str) -> dict[str, str]:
    return dict(_run("SELECT trigger, session FROM sessions WHERE folder = ?", folder))


def assign(trigger: str, folder: str, session: str) -> None:
    _run("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)", trigger, folder, session)
