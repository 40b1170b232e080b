"""Memories that every process of a fleet shares."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minimal_agent_plugins.context.memory.api import Memories, check_name, loses_text

from .database import Database, new_token, storable

if TYPE_CHECKING:
    from psycopg import Connection

_ONE = "memories WHERE (workspace, agent, name) = (%s, %s, %s)"


class PostgresMemories(Memories):
    def __init__(self, database: Database) -> None:
        self._database = database

    def texts(self, workspace: Path, agent: str | None) -> dict[str, str]:
        query = "SELECT name, body FROM memories WHERE (workspace, agent) = (%s, %s)"
        shelf = _shelf(workspace, agent)
        rows = self._database.run(
            lambda db: db.execute(query, shelf).fetchall(), patience=self._database.restart_patience
        )
        return {name: body.decode() for name, body in rows}

    def change(
        self, workspace: Path, agent: str | None, name: str, edit: Callable[[str | None], str | None]
    ) -> None:
        key, token = (*_shelf(workspace, agent), check_name(name)), new_token()

        def work(db: "Connection[Any]") -> None:
            with db.transaction():
                db.execute("SELECT pg_advisory_xact_lock(hashtext('memories'), hashtext(%s))", (repr(key),))
                if db.execute("SELECT first_time(%s)", (token,)).fetchone() != (True,):
                    return
                row = db.execute(f"SELECT body FROM {_ONE}", key).fetchone()
                old = row[0].decode() if row else None
                new = edit(old)
                if old is not None and loses_text(old, new):
                    db.execute(f"INSERT INTO forgotten_memories SELECT * FROM {_ONE}", key)
                db.execute(f"DELETE FROM {_ONE}", key)
                if new is not None:
                    db.execute(
                        "INSERT INTO memories VALUES (%s, %s, %s, %s)", (*key, new.encode(errors="replace"))
                    )

        self._database.run(work, patience=self._database.restart_patience)


def _shelf(workspace: Path, agent: str | None) -> tuple[str, str]:
    return storable(str(workspace.resolve())), storable(agent or "")
