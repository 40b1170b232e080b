"""Saved permissions that every process of a fleet shares."""

import json
from collections.abc import Collection

from attrs import asdict

from minimal_agent_plugins.permissions.api import Grant, Grants

from .database import Database


class PostgresGrants(Grants):
    def __init__(self, database: Database) -> None:
        self._database = database

    def saved(self) -> list[Grant]:
        rows = self._database.query("SELECT body FROM grants ORDER BY saved")
        return [Grant(**json.loads(body)) for (body,) in rows]

    def standing(self, ids: Collection[str]) -> set[str]:
        return {id for (id,) in self._database.query("SELECT id FROM grants WHERE id = ANY(%s)", list(ids))}

    def save(self, grant: Grant) -> None:
        statement = "INSERT INTO grants VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET saved = DEFAULT"
        self._database.query(statement, grant.id, json.dumps(asdict(grant)))

    def revoke(self, grant: Grant) -> None:
        self._database.query("DELETE FROM grants WHERE id = %s", grant.id)
