"""Saved permissions that every process of a fleet shares."""

import json
from typing import Any

from attrs import asdict

from minimal_agent_plugins.permissions.api import Grant, Grants

from .database import Database


class PostgresGrants(Grants):
    def __init__(self, database: Database) -> None:
        self._database = database

    def saved(self) -> list[Grant]:
        return [Grant(**json.loads(body)) for (body,) in self._rows("SELECT body FROM grants ORDER BY saved")]

    def save(self, grant: Grant) -> None:
        statement = (
            "INSERT INTO grants VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET saved = DEFAULT RETURNING id"
        )
        self._rows(statement, grant.id, json.dumps(asdict(grant)))

    def revoke(self, grant: Grant) -> None:
        self._rows("DELETE FROM grants WHERE id = %s RETURNING id", grant.id)

    def _rows(self, statement: str, *values: str) -> list[Any]:
        return self._database.run(
            lambda db: db.execute(statement, values).fetchall(), patience=self._database.restart_patience
        )
