"""Memories that every process of a fleet shares."""

from collections.abc import Callable, Collection
from pathlib import Path

from minimal_agent.plugins import owner_key
from minimal_agent_plugins.context.memory.api import Memories, check_name, loses_text

from .database import Connection, Database, new_token, storable

_COLUMNS = "owner, workspace, agent, name, body"
_ONE = "memories WHERE (owner, workspace, agent, name) = (%s, %s, %s, %s)"


class PostgresMemories(Memories):
    def __init__(self, database: Database) -> None:
        self._database = database

    def texts(self, workspace: Path, agent: str | None, owner: str | None = None) -> dict[str, str]:
        query = "SELECT name, body FROM memories WHERE (owner, workspace, agent) = (%s, %s, %s)"
        rows = self._database.query(query, *self._place(workspace, agent, owner))
        return {name: body.decode() for name, body in rows}

    def change(
        self,
        workspace: Path,
        agent: str | None,
        name: str,
        edit: Callable[[str | None], str | None],
        owner: str | None = None,
    ) -> None:
        key, token = (*self._place(workspace, agent, owner), check_name(name)), new_token()

        def work(db: Connection) -> None:
            with db.transaction():
                db.execute("SELECT pg_advisory_xact_lock(hashtext('memories'), hashtext(%s))", (repr(key),))
                if db.execute("SELECT first_time(%s)", (token,)).fetchone() != (True,):
                    return
                row = db.execute(f"SELECT body FROM {_ONE}", key).fetchone()
                old = row[0].decode() if row else None
                new = edit(old)
                if old is not None and loses_text(old, new):
                    db.execute(
                        f"INSERT INTO forgotten_memories ({_COLUMNS}) SELECT {_COLUMNS} FROM {_ONE}", key
                    )
                db.execute(f"DELETE FROM {_ONE}", key)
                if new is not None:
                    body = new.encode(errors="replace")
                    db.execute(f"INSERT INTO memories ({_COLUMNS}) VALUES (%s, %s, %s, %s, %s)", (*key, body))

        self._database.run(work, patience=self._database.restart_patience)

    def forget(self, owner: str, workspaces: Collection[Path]) -> int:
        statements = [
            f"DELETE FROM {table} WHERE owner = %s RETURNING 1"
            for table in ("memories", "forgotten_memories")
        ]
        return sum(len(self._database.query(each, owner_key(owner))) for each in statements)

    def _place(self, workspace: Path, agent: str | None, owner: str | None) -> tuple[str, str, str]:
        place = self._database.place(workspace.resolve())
        return owner_key(owner) if owner else "", storable(place), storable(agent or "")
