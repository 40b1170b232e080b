"""The ledger, memories and grants."""

import asyncio
from itertools import count

import pytest

from minimal_agent_plugins.budget.api import Amount, Cap, LedgerError, Standing
from minimal_agent_plugins.store.fleet.config import FleetConfig
from minimal_agent_plugins.store.fleet.postgres import database as database_module
from minimal_agent_plugins.store.fleet.postgres.database import Database
from minimal_agent_plugins.store.fleet.postgres.grants import PostgresGrants
from minimal_agent_plugins.store.fleet.postgres.ledger import PostgresLedger
from minimal_agent_plugins.store.fleet.postgres.memories import PostgresMemories
from tests.plugins.budget.ledger_contract import DAY, LedgerContract, entry
from tests.plugins.context.memory.memories_contract import MemoriesContract
from tests.plugins.permissions.grants_contract import GrantsContract
from tests.plugins.store.fleet.servers import answers_lost, other_process

RACER = """
import datetime, secrets
from minimal_agent_plugins.budget.api import Cap, Entry, Spend
from minimal_agent_plugins.store.fleet.postgres.ledger import PostgresLedger
ledger, one = PostgresLedger(database), Entry(datetime.date(2030, 1, 2), "x", "m", ("a",), Spend(1, usd=1))
async def race():
    await ledger.standing(["a"])
    print("ready")
    input()
    tries = (ledger.reserve(secrets.token_hex(), one, [Cap("", "a", "usd", 25)]) for _ in range(40))
    print(sum(await asyncio.gather(*tries)))
    input()
asyncio.run(race())
"""


class TestPostgresLedger(LedgerContract):
    @pytest.fixture
    def connect(self, database_url):
        # Unlike settings give each its own connections.
        sizes, made = count(4), []

        def connect():
            made.append(PostgresLedger(Database(FleetConfig(postgres=database_url, connections=next(sizes)))))
            return made[-1]

        return connect


class TestPostgresMemories(MemoriesContract):
    @pytest.fixture
    def connect(self, database):
        return lambda: PostgresMemories(database)


class TestPostgresGrants(GrantsContract):
    @pytest.fixture
    def connect(self, database):
        return lambda: PostgresGrants(database)


async def test_a_cap_holds_across_processes_and_their_holds_are_spent_when_they_die(database, database_url):
    ledger = PostgresLedger(database)
    with other_process(database_url, RACER) as one, other_process(database_url, RACER) as two:
        assert [each.stdout.readline() for each in (one, two)] == ["ready\n"] * 2
        for each in (one, two):
            print(file=each.stdin)
        assert sum(int(each.stdout.readline()) for each in (one, two)) == 25
        assert await ledger.standing(["a"]) == {"a": Standing(reserved=Amount(25))}
    while await ledger.standing(["a"]) != {"a": Standing(Amount(25))}:
        await asyncio.sleep(0.02)
    assert [each.spend.usd for each in await ledger.report(DAY)] == [25]


async def test_nothing_counts_twice_when_an_answer_is_lost(database, tmp_path):
    ledger, memories = PostgresLedger(database), PostgresMemories(database)
    with answers_lost(database):
        assert await ledger.reserve("r", entry(), [Cap("", "a", "usd", 1)])
        await ledger.record([entry(2)], ["r"])
        assert [await ledger.admit("m", 2) > 0 for _ in range(3)] == [False, False, True]
        memories.change(tmp_path, None, "note", lambda old: f"{old or ''}x")
    assert await ledger.standing(["a"]) == {"a": Standing(Amount(2, 10))}
    assert memories.texts(tmp_path, None) == {"note": "x"}


async def test_spend_counts_once_after_an_outage_that_outlasts_all_patience(database, postgres, monkeypatch):
    monkeypatch.setattr(database_module, "RESTART_SECONDS", 0)
    ledger = PostgresLedger(database)
    with answers_lost(database, then=postgres.stop):
        await ledger.record([entry()])
    with pytest.raises(LedgerError, match="cannot be used"):
        await ledger.record([entry(5)])
    postgres.start()
    assert await ledger.standing(["a"]) == {"a": Standing(Amount(1, 10))}


def test_a_forgotten_memory_can_be_got_back(database, tmp_path):
    for text in ("one", "one and two", None):
        PostgresMemories(database).change(tmp_path, None, "note", lambda old, text=text: text)
    kept = database.run(lambda db: db.execute("SELECT body FROM forgotten_memories").fetchall())
    assert kept == [(b"one and two",)]
