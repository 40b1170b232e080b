"""Copying a session to PostgreSQL, in one transaction."""

from collections.abc import Iterator
from pathlib import Path

from minimal_agent.config import Config
from minimal_agent.session import Records

from ..copying import AlreadyThereError, Copier
from .config import FleetConfig
from .postgres.database import Connection, Database, new_token, storable
from .postgres.store import PostgresStore

CHUNK_BYTES = 1 << 18
"""So that reading from an offset need not fetch the whole stream."""
_INSERT = """
INSERT INTO sessions (collection, id, token) VALUES (%(collection)s, %(id)s, %(token)s)
ON CONFLICT DO NOTHING RETURNING key"""
_OURS = "SELECT 1 FROM sessions WHERE collection = %(collection)s AND id = %(id)s AND token = %(token)s"


class PostgresCopier(Copier):
    def __init__(self, config: Config, base_dir: Path) -> None:
        self._database = Database(config.table("fleet", FleetConfig))
        self._store = PostgresStore(self._database)
        super().__init__(self._store, "PostgreSQL", base_dir)

    def _send(self, source: Records, names: list[str]) -> None:
        session_id = source.directory.name
        values = {**self._store.open(self.other.base_dir, session_id).named, "token": new_token()}

        def work(db: Connection) -> None:
            with db.transaction():
                if row := db.execute(_INSERT, values).fetchone():
                    with db.cursor().copy("COPY chunks FROM STDIN (FORMAT binary)") as copy:
                        copy.set_types(["bigint", "text", "bigint", "bytea"])
                        for chunk in _chunks(source.directory, names):
                            copy.write_row((row[0], *chunk))
                elif not db.execute(_OURS, values).fetchone():  # ours, if an attempt lost its answer
                    raise AlreadyThereError(session_id, self.where)

        self._database.run(work)

    def _names(self, source: Records) -> list[str]:
        return self._store.open(self.other.base_dir, source.directory.name).tree()


def _chunks(root: Path, names: list[str]) -> Iterator[tuple[str, int, bytes]]:
    for name in names:
        with (root / name).open("rb") as file:
            while data := file.read(CHUNK_BYTES if name.endswith(".jsonl") else -1):
                yield storable(name), file.tell() - len(data), data
