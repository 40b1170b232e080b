"""What every `Ledger` must do. Define a fixture `connect`, which opens another handle to one ledger."""

import asyncio
from datetime import date

from minimal_agent_plugins.budget.api import Amount, Cap, Entry, Spend, Standing

DAY = date(2030, 1, 2)


def entry(usd=1.0, accounts=("a", "b"), day=DAY, model="m"):
    return Entry(day, "agent", model, accounts, Spend(1, 7, 2, 3, usd))


class LedgerContract:
    async def test_spend_adds_up_in_each_of_its_accounts(self, connect):
        await connect().record([entry(), entry(accounts=("a",))])
        assert await connect().standing(["a", "b", "c"]) == {
            "a": Standing(Amount(2, 20)),
            "b": Standing(Amount(1, 10)),
            "c": Standing(),
        }

    async def test_a_reservation_counts_until_its_spend_replaces_it(self, connect):
        ledger = connect()
        assert await ledger.reserve("r", entry(5), [])
        assert await connect().standing(["b"]) == {"b": Standing(reserved=Amount(5, 10))}
        await ledger.record([entry(2)], ["r", "never made"])
        assert await connect().standing(["b"]) == {"b": Standing(Amount(2, 10))}

    async def test_one_full_cap_refuses_and_nothing_is_held(self, connect):
        assert not await connect().reserve("r", entry(), [Cap("", "a", "usd", 9), Cap("", "b", "tokens", 9)])
        assert await connect().standing(["a"]) == {"a": Standing()}

    async def test_racing_reservations_fill_a_cap_exactly(self, connect):
        ledgers, caps = [connect() for _ in range(4)], [Cap("", "a", "usd", 7)]
        assert (
            sum(await asyncio.gather(*(ledgers[i % 4].reserve(str(i), entry(), caps) for i in range(40))))
            == 7
        )

    async def test_forgetting_takes_an_account_with_those_under_it_and_no_other(self, connect):
        gone, kept = ("a%", "a%/run", "a% (unconfirmed)"), ("a", "a%0", "ab/run", "A%/run")
        ledger = connect()
        await ledger.record([entry(accounts=gone + kept)])
        await ledger.reserve("r", entry(accounts=gone + kept), [])
        assert await ledger.forget(["a%"]) == 3
        assert set((await connect().standing(gone)).values()) == {Standing()}
        assert set((await connect().standing(kept)).values()) == {Standing(Amount(1, 10), Amount(1, 10))}

    async def test_forgetting_spares_the_accounts_to_keep(self, connect):
        ledger = connect()
        await ledger.record([entry(accounts=("a", "a/old", "a/today"))])
        assert await ledger.forget(["a"], ["a/today", "b"]) == 2
        assert (await connect().standing(["a/today"]))["a/today"].spent == Amount(1, 10)

    async def test_each_model_has_its_own_rate(self, connect):
        waits = [await connect().admit(model, 2) for model in "mmnm"]
        assert waits[:3] == [0, 0, 0] and 0 < waits[3] <= 60

    async def test_the_report_groups_by_day_agent_and_model(self, connect):
        await connect().record(
            [entry(model="n"), entry(), entry(accounts=("c",)), entry(day=date(2030, 1, 1))]
        )
        assert [(each.day, each.model, each.spend) for each in await connect().report(DAY)] == [
            (DAY, "m", Spend(2, 14, 4, 6, 2)),
            (DAY, "n", Spend(1, 7, 2, 3, 1)),
        ]
