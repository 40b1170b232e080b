"""PostgreSQL behind a real PgBouncer."""

import asyncio
import os
import shutil
import signal
import socket
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from minimal_agent import Agent, ConfigError, SessionBusyError
from minimal_agent_plugins.store.fleet.dev import is_free
from minimal_agent_plugins.store.fleet.postgres.schema import migrations
from minimal_agent_plugins.store.fleet.supervisor import SupervisedProcess
from tests.plugins.store.fleet.servers import other_process, wait_until
from tests.support import texts

DROPS_OPTIONS = "ignore_startup_parameters = options"
HOLD = """
from minimal_agent_plugins.store.fleet.postgres.store import PostgresStore
lease = PostgresStore(database).open(pathlib.Path(input()), input()).lease()
print("held"); input()
"""


@contextmanager
def pgbouncer(url, mode, extra=""):
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("pgbouncer is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "user = nobody" if os.geteuid() == 0 else ""
    Path("pgbouncer.ini").write_text(
        f"[databases]\n{conninfo_to_dict(url)['dbname']} = {make_conninfo(**conninfo_to_dict(url))}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = {mode}\n{user}\n{extra}\n"
    )
    server = SupervisedProcess([program, "-q", "pgbouncer.ini"], signal.SIGQUIT)
    try:
        wait_until(lambda: not is_free(port))
        yield make_conninfo(url, port=port)
    finally:
        server.send(signal.SIGKILL)
        server.stop()


def agent_at(url, scripted):
    return Agent(scripted.llm(), config={"fleet": {"postgres": url}})


def schemas_with_tables(url):
    with psycopg.connect(url) as db:
        return [name for (name,) in db.execute("SELECT schemaname FROM pg_tables WHERE tablename = 'chunks'")]


@pytest.mark.parametrize("extra", ["", DROPS_OPTIONS])
async def test_session_mode_works_as_a_direct_connection_does(database_url, workspace, scripted, extra):
    scripted.add("One.", "Two.")
    with pgbouncer(database_url, "session", extra) as url:
        agent = agent_at(url, scripted)
        id = (await agent.ask("1")).session_id
        with other_process(url, HOLD) as holder:
            print(agent.session_manager.base_dir, id, sep="\n", file=holder.stdin)
            assert holder.stdout.readline() == "held\n"
            with pytest.raises(SessionBusyError):
                await agent.ask("Not now.", session=id)
        await asyncio.to_thread(wait_until, lambda: not agent.session_manager.records(id).held())
        await agent.ask("2", session=id)
    direct = await agent_at(database_url, scripted).load_session(id)
    assert texts(direct.context.session.transcript) == ["1", "One.", "2", "Two."]
    assert schemas_with_tables(database_url) == ["minimal_agent"]


async def test_tables_that_were_made_in_public_are_found(database_url, workspace, scripted):
    with psycopg.connect(database_url, autocommit=True) as db:
        # The default path begins with the user's name, which here is also that of our schema.
        db.execute(f"ALTER DATABASE {db.info.dbname} SET search_path = public")
        db.execute("SET search_path = public")
        db.execute("CREATE SCHEMA minimal_agent")
        db.execute("CREATE TABLE migrations (version integer PRIMARY KEY, name text NOT NULL)")
        for version in range(1, 5):
            db.execute(migrations()[version].read_bytes())
            db.execute("INSERT INTO migrations VALUES (%s, %s)", (version, migrations()[version].stem))
    scripted.add("One.", "Two.")
    with pgbouncer(database_url, "session", DROPS_OPTIONS) as url:
        id = (await agent_at(url, scripted).ask("1")).session_id
    assert (await agent_at(database_url, scripted).ask("2", session=id)).text == "Two."
    assert schemas_with_tables(database_url) == ["public"]


async def test_transaction_mode_is_refused_before_anything_is_made(database_url, workspace, scripted):
    with (
        pgbouncer(database_url, "transaction", DROPS_OPTIONS) as url,
        pytest.raises(ConfigError, match="pool_mode = session"),
    ):
        await agent_at(url, scripted).ask("1")
    assert schemas_with_tables(database_url) == []
