"""The register of one machine: a file that all of a user's processes share."""

import asyncio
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


class SqliteRegister:
    lifetime = "process"

    async def knows(self, trigger: str, occurrence: str, now: float) -> bool:
        found = "SELECT 1 FROM claims WHERE trigger = ? AND occurrence = ? AND until > ?"
        return bool(await _run(found, trigger, occurrence, now))

    async def remember(self, trigger: str, occurrence: str, now: float, seconds: float) -> None:
        await _run("DELETE FROM claims WHERE until <= ?", now)
        await _run("INSERT OR IGNORE INTO claims VALUES (?, ?, ?)", trigger, occurrence, now + seconds)

    async def admit(self, trigger: str, occurrence: str, now: float, limit: int, seconds: float) -> float:
        places, taken = f"rate {trigger}", "FROM claims WHERE trigger = ?1 AND until > ?2"
        await _run("DELETE FROM claims WHERE until <= ?", now)
        take = f"INSERT OR IGNORE INTO claims SELECT ?1, ?3, ?4 WHERE (SELECT count(*) {taken}) < ?5"
        await _run(take, places, now, occurrence, now + seconds, limit)
        if await self.knows(places, occurrence, now):
            return 0
        return float((await _run(f"SELECT min(until) {taken}", places, now))[0][0] or now + 1) - now

    async def sessions(self, folder: str) -> dict[str, str]:
        return dict(await _run("SELECT trigger, session FROM sessions WHERE folder = ?", folder))

    async def assign(self, trigger: str, folder: str, session: str, replacing: str | None) -> str:
        swap = (
            "INSERT INTO sessions VALUES (?1, ?2, ?3) "
            "ON CONFLICT DO UPDATE SET session = iif(session IS ?4, ?3, session) RETURNING session"
        )
        return str((await _run(swap, trigger, folder, session, replacing))[0][0])


async def _run(statement: str, *values: object) -> list[Any]:
    def run() -> list[Any]:
        path = user_dir() / "triggers.sqlite"
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(path, timeout=10, isolation_level=None)) as database:
                database.executescript(_TABLES)
                return database.execute(statement, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise MinimalAgentError(f"Cannot use {path}: {error}.") from error

    return await asyncio.to_thread(run)
