"""Runs one query, from JSON on stdin to JSON on stdout.

It is a process because SQLite cannot be interrupted inside a function such as `trim()`, and
because its heap limit is for a whole process. It imports only the standard library.
"""

import json
import math
import signal
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

HEAP_MIB = 256
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list"}


def authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in ("load_extension", "fts3_tokenizer")
    elif action == sqlite3.SQLITE_PRAGMA:
        # Full-text search reads data_version.
        allowed = (first or "").lower() in _PRAGMAS or (first, second) == ("data_version", None)
    else:
        # Opening json_each() and its kind compiles an update of the schema, which never runs.
        allowed = action in _READS or (action, first) == (sqlite3.SQLITE_UPDATE, "sqlite_master")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True, isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    for pragma in ("query_only=1", "trusted_schema=0", "temp_store=2", f"hard_heap_limit={HEAP_MIB << 20}"):
        db.execute(f"PRAGMA {pragma}")
    # An R-tree compiles its writes as it opens, which the authorizer would refuse.
    for (name,) in db.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'").fetchall():
        with suppress(sqlite3.Error):
            db.execute("SELECT count(*) FROM pragma_table_info(?)", (name,))
    db.set_authorizer(authorize)
    return db


def plain(value: object) -> object:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'" if len(value) <= 32 else f"<blob of {len(value)} bytes>"
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode()) + 2


def run(job: dict[str, Any]) -> dict[str, Any]:
    cursor = connect(job["path"]).execute(job["sql"], job["parameters"])
    if cursor.description is None:
        return {"error": "there is no query in the text"}
    columns = [column[0] for column in cursor.description]
    rows: list[list[object]] = []
    room, cut = job["max_bytes"] - size(columns), None
    if room < 0:
        return {"error": f"the column names alone are over sqlite.max_bytes ({job['max_bytes']})"}
    for found in cursor:
        row = [plain(value) for value in found]
        room -= size(row)
        if room < 0 or len(rows) == job["max_rows"]:
            key = "max_bytes" if room < 0 else "max_rows"
            cut = f"There is more than sqlite.{key} ({job[key]}). Use WHERE, OFFSET or substr()."
            break
        rows.append(row)
    return {"columns": columns, "rows": rows, "truncated": cut}


def main() -> None:
    job = json.load(sys.stdin.buffer)
    # So that it ends even if its parent was killed.
    signal.alarm(math.ceil(job["timeout"]) + 1)
    try:
        reply = run(job)
    except MemoryError:
        reply = {"error": f"the query needs more than {HEAP_MIB} MiB of memory"}
    except (sqlite3.Error, ValueError, OverflowError) as error:
        denied = "authoriz" in str(error)
        reply = {"error": f"{str(error)[:500]}{'. Only reading is allowed' if denied else ''}"}
    json.dump(reply, sys.stdout)


if __name__ == "__main__":
    main()
