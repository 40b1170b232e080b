"""Owners' caps, grants and memories, and forgetting them, in PostgreSQL."""

import psycopg
import pytest

from minimal_agent_plugins.store.fleet.postgres.memories import PostgresMemories
from minimal_agent_plugins.store.fleet.postgres.schema import migrations
from tests.core.test_forgetting import files_with, forgetting_leaves_no_trace
from tests.plugins.budget.test_owner_caps import two_hundred_owners_keep_their_own_caps


@pytest.fixture(autouse=True)
def settings(workspace, database_url, monkeypatch):
    monkeypatch.setenv("MINIMAL_AGENT_FLEET__POSTGRES", database_url)


async def test_forgetting_leaves_no_row_or_file_of_an_owner(database):
    def find(*texts):
        tables = database.query("SELECT tablename::text FROM pg_tables WHERE schemaname = 'minimal_agent'")
        values = [value for (table,) in tables for row in database.query(f"TABLE {table}") for value in row]
        cells = [each if isinstance(each, bytes) else str(each).encode() for each in values]
        return files_with(*texts) + [cell for cell in cells if any(text.encode() in cell for text in texts)]

    await forgetting_leaves_no_trace(find)
    assert database.query("SELECT count(*) FROM memories") == [(4,)]


async def test_two_hundred_owners_at_once_keep_their_own_caps(database):
    await two_hundred_owners_keep_their_own_caps()
    assert database.query("SELECT count(*) FROM ledger_totals WHERE account LIKE 'owner:%%/day:%%'") == [
        (200,)
    ]


def test_the_memories_of_schema_4_become_the_shared_spaces(database, database_url, workspace):
    with psycopg.connect(database_url) as db:
        db.execute("CREATE SCHEMA minimal_agent; SET search_path = minimal_agent")
        db.execute("CREATE TABLE migrations (version integer PRIMARY KEY, name text NOT NULL)")
        for version in range(1, 5):
            db.execute(migrations()[version].read_bytes())
            db.execute("INSERT INTO migrations VALUES (%s, %s)", (version, migrations()[version].stem))
        db.execute("INSERT INTO memories VALUES (%s, '', 'note', 'kept')", (str(workspace.resolve()),))
        db.execute("INSERT INTO forgotten_memories SELECT * FROM memories")
    memories = PostgresMemories(database)
    memories.change(workspace, None, "note", lambda old: f"hers, not {old}", "alice")
    assert memories.forget("alice", []) == 1
    assert memories.texts(workspace, None) == {"note": "kept"}
    assert database.query("SELECT body FROM forgotten_memories") == [(b"kept",)]
