"""Finds the tables, and brings them up to date from `migrations/NNNN_name.sql`."""

from functools import cache
from pathlib import Path
from typing import Any

from psycopg import Connection

from minimal_agent import ConfigError

SCHEMA = "minimal_agent"
# Behind a pooler that dropped its search path, version 0.1 made its tables in the default schema.
_WITH_TABLES = """
SELECT nspname FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
WHERE proname = 'write_chunks' AND (nspname = %(ours)s::text OR (
    nspname = ANY(current_schemas(false)) AND has_table_privilege(to_regclass('ledger_holds'), 'INSERT')
    AND to_regnamespace(%(ours)s::text) IS NOT NULL
)) ORDER BY (nspname = %(ours)s::text) = %(pooled)s LIMIT 1"""


@cache
def migrations() -> dict[int, Path]:
    paths = sorted(Path(__file__).with_name("migrations").glob("[0-9]*.sql"))
    return {int(path.name.partition("_")[0]): path for path in paths}


def open_schema(db: Connection[Any], address: str, pooled: bool) -> None:
    """If two schemas have the tables, each kind of connection keeps to the ones that it made."""
    found = db.execute(_WITH_TABLES, {"ours": SCHEMA, "pooled": pooled}).fetchone()
    db.execute("SELECT set_config('search_path', quote_ident(%s), false)", found or (SCHEMA,))
    _migrate(db, address)


def _migrate(db: Connection[Any], address: str) -> None:
    if not _missing(db, address):
        return
    with db.transaction():
        db.execute("SELECT pg_advisory_xact_lock(hashtext(%s), 0)", (SCHEMA,))
        # Asked first, since IF NOT EXISTS would need the right to create one.
        if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (SCHEMA,)).fetchone():
            db.execute(f"CREATE SCHEMA {SCHEMA}")
        db.execute(
            "CREATE TABLE IF NOT EXISTS migrations "
            "(version integer PRIMARY KEY, name text NOT NULL, applied timestamptz NOT NULL DEFAULT now())"
        )
        for version, path in _missing(db, address).items():
            db.execute(path.read_bytes())
            db.execute("INSERT INTO migrations VALUES (%s, %s)", (version, path.stem))


def _missing(db: Connection[Any], address: str) -> dict[int, Path]:
    known = migrations()
    if db.execute("SELECT to_regclass('migrations')").fetchone() == (None,):
        return known
    applied: dict[int, str] = dict(db.execute("SELECT version, name FROM migrations").fetchall())
    if unknown := applied.keys() - known.keys():
        raise ConfigError(
            f"The database at {address} has the migration {applied[max(unknown)]}, which this version "
            "does not know. Upgrade minimal-agent. Nothing was changed."
        )
    return {version: path for version, path in known.items() if version not in applied}
