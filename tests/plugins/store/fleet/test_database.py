import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from minimal_agent import ConfigError
from minimal_agent.errors import UnavailableError
from minimal_agent_plugins.store.fleet.config import FleetConfig
from minimal_agent_plugins.store.fleet.dev import Postgres, is_free
from minimal_agent_plugins.store.fleet.postgres.database import Database
from minimal_agent_plugins.store.fleet.postgres.schema import migrations


def versions(db):
    return [version for (version,) in db.execute("SELECT version FROM migrations ORDER BY 1")]


def test_racing_first_uses_migrate_once(database):
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(database.run, [versions] * 6)) == [list(migrations())] * 6


def test_a_newer_database_is_refused_by_name(database, database_url):
    database.run(lambda db: db.execute("INSERT INTO migrations VALUES (9999, '9999_future')"))
    with pytest.raises(ConfigError, match="9999_future"):
        Database(FleetConfig(postgres=database_url, connections=1)).run(versions)


def test_it_says_when_the_server_is_down_and_goes_on_when_it_is_back(database, postgres):
    expected = asyncio.run(database.call(versions))
    postgres.stop(immediate=True)
    with pytest.raises(UnavailableError, match=rf"127.0.0.1:{postgres.port} .*refused\.$"):
        asyncio.run(database.call(versions, patience=0.1))
    postgres.start()
    assert database.run(versions, patience=0) == expected
    postgres.stop()
    postgres.start()
    assert database.run(versions, patience=0) == expected


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://minimal_agent:hunter2@127.0.0.1:{}/postgres",
        "postgresql://minimal_agent:a@hunter2@127.0.0.1:{}/postgres",
        "postgresql://minimal_agent:hunter2/a@127.0.0.1:{}/postgres",
        "postgresql://minimal_agent:hunter2%zz@127.0.0.1:{}/postgres",
        "minimal_agent:hunter2@127.0.0.1:{}",
    ],
)
def test_no_error_shows_the_password(postgres, url):
    with pytest.raises((UnavailableError, ConfigError), match="password") as caught:
        Database(FleetConfig(postgres=url.format(postgres.port))).run(versions, patience=0)
    assert "hunter2" not in str(caught.value)


def test_a_development_server_needs_its_password_and_runs_once(postgres):
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(host="127.0.0.1", port=postgres.port, user="minimal_agent")
    with pytest.raises(ConfigError, match="already runs"):
        Postgres(postgres.folder).start()


def test_a_development_server_ends_with_its_starter(temporal, tmp_path):
    script = (
        "import pathlib, sys; from minimal_agent_plugins.store.fleet.dev import Temporal;"
        "server = Temporal(pathlib.Path(sys.argv[1])).start(); print(server.port, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as starter:
        port = int(starter.stdout.readline())
        assert not is_free(port)
        starter.kill()
    while not is_free(port):
        time.sleep(0.05)
