import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from minimal_agent_plugins.budget.api import Amount, LedgerError, Standing
from minimal_agent_plugins.budget.sqlite import SqliteLedger
from tests.plugins.budget.ledger_contract import DAY, LedgerContract


class TestSqliteLedger(LedgerContract):
    @pytest.fixture
    def connect(self):
        return SqliteLedger


async def test_a_dead_process_leaves_its_reservation_spent():
    code = """
import asyncio
from minimal_agent_plugins.budget.sqlite import SqliteLedger
from tests.plugins.budget.ledger_contract import entry
asyncio.run(SqliteLedger().reserve("r", entry(3), []))
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])
    assert await SqliteLedger().standing(["a"]) == {"a": Standing(Amount(3, 10))}
    assert [each.spend.usd for each in await SqliteLedger().report(DAY)] == [3]


async def test_the_file_is_private_and_a_newer_format_is_refused():
    ledger = SqliteLedger()
    await ledger.record([])
    assert ledger.path.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(ledger.path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(LedgerError, match="Upgrade"):
        await SqliteLedger().standing(["a"])
