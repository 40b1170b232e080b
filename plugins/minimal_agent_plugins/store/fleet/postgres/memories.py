"""Memories that every process of a fleet shares."""

from collections.abc import Callable
from pathlib import Path

from minimal_agent_plugins.context.memory.api import Memories, check_name, loses_text

from .database import Connection, Database, new_token, storable

_ONE = "memories WHERE (workspace, agent, name) = (%s, %s, %s)"


class PostgresMemories(Memories):
    def __init__(self, database: Database) -> None:
        self._database = database

    def texts(self, workspace: Path, agent: str | None) -> dict[str, str]:
        query = "SELECT name, body FROM memories WHERE (workspace, agent) = (%s, %s)"
        return {name: body.decode() for name, body in self._database.query(query, *_owner(workspace, agent))}

    def change(
        self, workspace: Path, agent: str | None, name: str, edit: Callable[[str | None], str | None]
    ) -> None:
        key, token = (*_owner(workspace, agent), check_name(name)), new_token()

        def work(db: Connection) -> None:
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
                    body = new.encode(errors="replace")
                    db.execute("INSERT INTO memories VALUES (%s, %s, %s, %s)", (*key, body))

        self._database.run(work, patience=self._database.restart_patience)


def _owner(workspace: Path, agent: str | None) -> tuple[str, str]:
    return storable(str(workspace.resolve())), storable(agent or "")
