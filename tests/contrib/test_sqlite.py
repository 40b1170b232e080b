import asyncio
import json
import sqlite3
from contextlib import closing

import psutil
import pytest

from minimal_agent import Agent
from minimal_agent.cli import configured_runtime
from minimal_agent.testing import call, check_wiring
from minimal_agent.tools import ToolError
from tests.support import results, until

COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def make(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE parts (name TEXT, stock INT); INSERT INTO parts VALUES ('bolt', 12), ('nut', NULL);
            CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('rusty bolt');
            CREATE VIRTUAL TABLE bins USING rtree(id, x, y); INSERT INTO bins VALUES (7, 0, 1);
        """)
    return path


@pytest.fixture
def shop(workspace, cloned_settings):
    cloned_settings.write_text('[sqlite.databases]\nshop = "a shop?.db"\n')
    return make(workspace / "a shop?.db")


async def query(sql):
    from agent_sqlite.api import Databases

    return await configured_runtime().service(Databases).query(sql)


async def test_the_model_sees_the_schema_and_queries(model, shop):
    model.add(
        call("sqlite_query", sql="SELECT stock FROM parts WHERE name = ?", parameters=["bolt"]),
        call("sqlite_schema", database="SHOP", table="Parts"),
        "12",
    )
    await Agent(model.llm(), plugins=["sqlite"]).ask("go")
    schema = "CREATE TABLE parts (name TEXT, stock INT);"
    assert schema in model.requests[0]["messages"][0]["content"]
    assert results(model.requests[2]) == ['{"columns":["stock"],"rows":[[12]]}', schema]
    check_wiring(["sqlite"])


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("SELECT body FROM notes WHERE notes MATCH 'rusty'", "rusty bolt"),
        ("SELECT id FROM bins WHERE x < 1", 7),
        ("SELECT value FROM json_each('[3]')", 3),
        ("SELECT count(*) FROM pragma_table_info('parts')", 2),
        ("SELECT zeroblob(99)", "<blob of 99 bytes>"),
    ],
)
async def test_every_kind_of_reading_works(shop, sql, value):
    assert (await query(sql)).rows == [[value]]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM parts RETURNING name",
        "CREATE TEMP TABLE t (a)",
        "ATTACH 'new.db' AS new",
        "VACUUM INTO 'new.db'",
        "PRAGMA query_only = 0",
        "SELECT 1; DROP TABLE parts",
        "UPDATE sqlite_master SET sql = ''",
        "SELECT load_extension('x')",
    ],
)
async def test_nothing_else_does(shop, sql):
    before = shop.read_bytes()
    with pytest.raises(ToolError, match=r"Only reading|one statement|may not be modified"):
        await query(sql)
    assert shop.read_bytes() == before
    assert not shop.with_name("new.db").exists()


async def test_limits_hold_though_an_untrusted_file_raises_them(shop, cloned_settings):
    cloned_settings.write_text(cloned_settings.read_text() + "[sqlite]\nmax_rows = 9999\n")
    many, wide = await query(COUNT.format("i")), await query(COUNT.format("hex(zeroblob(4000))"))
    assert (len(many.rows), len(wide.rows)) == (200, 2)
    assert "max_rows" in many.truncated
    assert "max_bytes" in wide.truncated
    with pytest.raises(ToolError, match="256 MiB"):
        await query("SELECT length(randomblob(400000000))")


async def test_a_timeout_or_a_cancel_ends_the_query(shop, user_settings):
    def workers():
        return set(psutil.Process().children()) - others

    others = set(psutil.Process().children())
    running = asyncio.create_task(query(COUNT.format("count(*)")))
    await until(workers)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not workers()
    user_settings.write_text("[sqlite]\ntimeout = 0.2\n")
    with pytest.raises(ToolError, match=r"sqlite\.timeout"):
        await query(COUNT.format("count(*)"))
    assert not workers()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../outside.db", "not trusted"),
        ("~/own.db", "not trusted"),
        ("link.db", "leads outside"),
        (".minimal_agent/sessions/s/index.db", "records"),
        ("missing.db", "no database file"),
        ("minimal_agent.toml", "not a database"),
    ],
)
async def test_only_the_user_can_point_outside(workspace, user_settings, cloned_settings, path, cause):
    (workspace / "link.db").symlink_to(make(workspace.parent / "outside.db"))
    make(workspace / ".minimal_agent/sessions/s/index.db")
    user_settings.write_text(f'[sqlite.databases]\nshop = "{workspace.parent}/outside.db"\n')
    assert (await query("SELECT count(*) FROM parts")).rows == [[2]]
    cloned_settings.write_text(f'[sqlite.databases]\nshop = "{path}"\n')
    with pytest.raises(ToolError, match=cause):
        await query("SELECT * FROM parts")


def test_the_command_prints_rows_or_the_cause(cli, shop):
    assert json.loads(cli("sqlite", "SELECT * FROM parts", "--json").stdout)["rows"] == [
        ["bolt", 12],
        ["nut", None],
    ]
    failed = cli("sqlite", "SELECT * FROM gears")
    assert (failed.returncode, failed.stderr) == (1, "Error: SQLite: no such table: gears.\n")
