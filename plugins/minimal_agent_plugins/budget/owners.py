"""Reading and removing one owner's accounts."""

from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from minimal_agent.plugins import ForgetRequest, Runtime
from minimal_agent.session import Owner

from .config import BudgetConfig, owner_accounts
from .ledger import UNCONFIRMED, Amount, Ledger
from .spending import CapStatus, session_account, status_of
from .tally import flush_all

if TYPE_CHECKING:
    from minimal_agent import Agent


class OwnerSpend(NamedTuple):
    """What one owner has spent, with any agent that uses this ledger."""

    today: Amount
    month: Amount
    total: Amount
    caps: list[CapStatus]
    """The `owner_` caps that are set."""


async def owner_spend(agent: "Agent", owner: Owner) -> OwnerSpend:
    """An owner's spend, and how much of this agent's caps for each owner it uses."""
    return await spend_of(agent.runtime, owner)


async def spend_of(runtime: Runtime, owner: Owner) -> OwnerSpend:
    ledger = runtime.service(Ledger)  # type: ignore[type-abstract]
    accounts = owner_accounts(owner, date.today())
    await flush_all()
    now = await ledger.standing(accounts.values())
    today, month, total = (now[accounts[span]].spent for span in ("owner_daily", "owner_monthly", "owner"))
    return OwnerSpend(
        today, month, total, await status_of(ledger, runtime.service(BudgetConfig).caps(accounts))
    )


async def forget_accounts(request: ForgetRequest) -> dict[str, int]:
    from .sqlite import SqliteLedger

    manager = request.session_manager
    collection = manager.store.collection(manager.base_dir)
    own = owner_accounts(request.owner, date.today())
    # Or an owner could lift their own cap by asking to be forgotten.
    capped = {cap.account for cap in request.service(BudgetConfig).caps(own)}
    keep = [account + suffix for account in capped for suffix in ("", UNCONFIRMED)]
    accounts = [own["owner"]]
    accounts += [session_account(collection, each.session_id) for each in request.sessions]
    await flush_all()  # or spend that is on its way would open the accounts again
    ledger = request.service(Ledger)  # type: ignore[type-abstract]
    removed = await ledger.forget(accounts, keep)
    if not (isinstance(ledger, SqliteLedger) or manager.store.in_memory):
        # The file may be left from before this ledger was chosen.
        removed += await SqliteLedger().forget(accounts)
    return {"ledger accounts": removed}
