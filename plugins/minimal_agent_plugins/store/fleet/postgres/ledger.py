"""One ledger for the fleet. Each change is one statement, so a frozen process holds up nobody."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import date
from typing import TypeVar

from minimal_agent import MinimalAgentError
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.budget.api import (
    UNCONFIRMED,
    Amount,
    Cap,
    Entry,
    Ledger,
    LedgerError,
    Spend,
    Standing,
)

from .database import Connection, Database, new_token, storable

T = TypeVar("T")

_SPEND = ", ".join(Spend._fields)
_RECORD = f"""
WITH fresh AS MATERIALIZED (SELECT WHERE first_time(%(token)s)),
released AS (DELETE FROM ledger_holds WHERE id = ANY(%(release)s) AND EXISTS (TABLE fresh)),
spent AS (
    INSERT INTO ledger_spend AS old
    SELECT * FROM json_populate_recordset(NULL::ledger_spend, %(spend)s) WHERE EXISTS (TABLE fresh)
    ON CONFLICT (day, agent, model) DO UPDATE
    SET {", ".join(f"{name} = old.{name} + excluded.{name}" for name in Spend._fields)}
)
INSERT INTO ledger_totals AS old
SELECT * FROM json_populate_recordset(NULL::ledger_totals, %(totals)s) WHERE EXISTS (TABLE fresh)
ON CONFLICT (account) DO UPDATE SET usd = old.usd + excluded.usd, tokens = old.tokens + excluded.tokens
RETURNING account, usd, tokens"""
_STANDING = """
SELECT account, live, sum(usd), sum(tokens)::bigint FROM (
    SELECT account, false AS live, usd, tokens FROM ledger_totals WHERE account = ANY(%(accounts)s)
    UNION ALL
    SELECT account, is_live(holder, since, %(grace)s), usd, prompt_tokens + completion_tokens
    FROM ledger_holds, unnest(accounts) account
    WHERE accounts && %(accounts)s::text[] AND account = ANY(%(accounts)s)
) every GROUP BY 1, 2"""
_FORGOTTEN = """(
    (account = ANY(%(names)s) OR account ^@ ANY(%(prefixes)s))
    AND account <> ALL(%(keep)s::text[])
)"""
_FORGET = f"""
WITH held AS (
    UPDATE ledger_holds
    SET accounts = array(SELECT account FROM unnest(accounts) account WHERE NOT {_FORGOTTEN})
    WHERE EXISTS (SELECT FROM unnest(accounts) account WHERE {_FORGOTTEN})
) DELETE FROM ledger_totals WHERE {_FORGOTTEN}"""
_REPORT = f"""
SELECT day, agent, model,
    {", ".join(f"sum({name})" + ("" if name == "usd" else "::bigint") for name in Spend._fields)}
FROM (
    TABLE ledger_spend UNION ALL
    SELECT day, agent, model, {_SPEND} FROM ledger_holds WHERE NOT is_live(holder, since, %s)
) every WHERE day >= %s GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""


class PostgresLedger(Ledger):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._in_doubt: dict[int, dict[str, object]] = {}
        """Batches that were sent and not confirmed. They go again, under the same token."""

    async def reserve(self, id: str, entry: Entry, caps: Sequence[Cap]) -> bool:
        link = self._database.link
        hold = {"id": storable(id), "holder": link.process_id, "accounts": _accounts(entry), **_row(entry)}
        limits = [
            {"account": storable(cap.account), "unit": cap.unit, "most": str(cap.value)} for cap in caps
        ]

        def work(db: Connection) -> bool:
            if not link.presence.confirmed:
                link.presence.confirm(db)
            return db.execute(
                "SELECT reserve(%s, %s)", (json.dumps(hold), json.dumps(limits))
            ).fetchone() == (True,)

        return await self._call(work)

    async def record(self, entries: Sequence[Entry], release: Collection[str] = ()) -> dict[str, Amount]:
        token, sent = new_token(), False
        batch = {"token": token, "release": list(map(storable, release)), **_summed(entries)}

        def work(db: Connection) -> dict[str, Amount]:
            nonlocal sent
            sent = True
            return {account: Amount(*total) for account, *total in db.execute(_RECORD, batch)}

        try:
            return await self._call(work)
        except LedgerError as error:
            if not sent:
                raise
            # Told of a failure, the caller would offer the same spend again, and it might count twice.
            self._in_doubt[token] = batch
            log.warning("Spend is not being recorded. %s", error)
            return {}

    async def standing(self, accounts: Collection[str]) -> dict[str, Standing]:
        values = {"accounts": list(map(storable, accounts)), "grace": self._database.takeover_seconds}
        rows = await self._call(lambda db: db.execute(_STANDING, values).fetchall())
        sums = defaultdict(Amount, {(account, live): Amount(*amount) for account, live, *amount in rows})
        return {each: Standing(sums[storable(each), False], sums[storable(each), True]) for each in accounts}

    async def forget(self, accounts: Collection[str], keep: Collection[str] = ()) -> int:
        names = [storable(each) + suffix for each in accounts for suffix in ("", UNCONFIRMED)]
        values = {"names": names, "prefixes": [f"{storable(each)}/" for each in accounts]}
        values["keep"] = [storable(each) for each in keep]
        return await self._call(lambda db: db.execute(_FORGET, values).rowcount)

    async def admit(self, model: str, per_minute: int) -> float:
        values = new_token(), storable(model), per_minute
        rows = await self._call(lambda db: db.execute("SELECT admit(%s, %s, %s)", values).fetchall())
        return float(rows[0][0])

    async def report(self, since: date) -> list[Entry]:
        values = self._database.takeover_seconds, since
        rows = await self._call(lambda db: db.execute(_REPORT, values).fetchall())
        return [Entry(day, agent, model, (), Spend(*rest)) for day, agent, model, *rest in rows]

    async def _call(self, work: Callable[[Connection], T]) -> T:
        from psycopg import Error

        def in_order(db: Connection) -> T:
            for token, batch in list(self._in_doubt.items()):
                db.execute(_RECORD, batch)
                self._in_doubt.pop(token, None)
            return work(db)

        try:
            return await self._database.call(in_order, patience=self._database.restart_patience)
        except (MinimalAgentError, Error) as error:
            raise LedgerError(f"The ledger is out of order. {error}") from error


def _accounts(entry: Entry) -> list[str]:
    return sorted(set(map(storable, entry.accounts)))


def _row(entry: Entry) -> dict[str, object]:
    names = {"day": str(entry.day), "agent": storable(entry.agent), "model": storable(entry.model)}
    return names | entry.spend._asdict()


def _summed(entries: Sequence[Entry]) -> dict[str, str]:
    """One row for each key, and sorted, so that two batches lock in the same order."""
    spend: dict[tuple[date, str, str], Spend] = defaultdict(Spend)
    totals: dict[str, Spend] = defaultdict(Spend)
    for entry in entries:
        spend[entry[:3]] = spend[entry[:3]].plus(entry.spend)
        for account in _accounts(entry):
            totals[account] = totals[account].plus(entry.spend)
    return {
        "spend": json.dumps([_row(Entry(*key, (), each)) for key, each in sorted(spend.items())]),
        "totals": json.dumps(
            [{"account": key, **each.amount._asdict()} for key, each in sorted(totals.items())]
        ),
    }
