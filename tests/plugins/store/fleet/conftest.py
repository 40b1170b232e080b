"""Real servers, shared by the tests of this folder. A test that stops one starts it again."""

import secrets

import psycopg
import pytest

from minimal_agent import ConfigError
from minimal_agent_plugins.store.fleet.config import FleetConfig
from minimal_agent_plugins.store.fleet.dev import Postgres, Temporal
from minimal_agent_plugins.store.fleet.postgres.database import Database
from tests.plugins.store.fleet.cluster import Cluster


def _server(kind, tmp_path_factory):
    try:
        return kind(tmp_path_factory.mktemp(kind.name))
    except ConfigError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with _server(Postgres, tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with _server(Temporal, tmp_path_factory) as server:
        yield server


@pytest.fixture
def database_url(postgres):
    """Of a new, empty database."""
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(postgres.start().url, autocommit=True) as db:
        db.execute(f"CREATE DATABASE {name}")
    yield postgres.url_of(name)
    with psycopg.connect(postgres.start().url, autocommit=True) as db:
        db.execute(f"DROP DATABASE {name} WITH (FORCE)")  # a server that crashed syncs them all as it starts


@pytest.fixture
def database(database_url):
    return Database(FleetConfig(postgres=database_url))


@pytest.fixture
def cluster(database_url, temporal, model):
    with Cluster(database_url, temporal.start().address, model.url) as started:
        yield started
    for process in started.processes:
        print(f"--- process {process.pid}\n{process.log.read_text()[-4000:]}")
