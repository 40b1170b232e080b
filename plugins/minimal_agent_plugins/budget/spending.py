"""One session's accounts and caps."""

import secrets
from datetime import date
from typing import NamedTuple

from minimal_agent.session import Inbox, SessionView

from .caps import Caps
from .config import is_private, owner_accounts, shared_accounts
from .ledger import UNCONFIRMED, Amount, Cap, Ledger
from .tally import Tally


class CapStatus(NamedTuple):
    """How much of one cap is used."""

    key: str
    unit: str
    cap: float
    spent: float
    reserved: float
    unconfirmed: float = 0
    """The part of `spent` that is estimated: calls that were stopped early, or died with their process."""


class Spending:
    """What a session has spent, against its caps."""

    def __init__(self, caps: Caps, view: SessionView, ledger: Ledger, tally: Tally, inbox: Inbox) -> None:
        self._caps = caps
        self._ledger = ledger
        self._tally = tally
        self._inbox = inbox
        self._view = view
        if view.id and not view.agent_id:
            self.account = session_account(view.collection, view.id)
        else:
            self.account = f"session:{secrets.token_hex(8)}"
        self._run = ""

    def accounts(self, agent: str, run_id: str, day: date, owner: str | None = None) -> dict[str, str]:
        """The accounts that a call counts towards, by period."""
        # A turn that is taken up again goes on with what it has spent.
        self._run = self._inbox.turn_id or run_id
        of_owner = owner_accounts(owner, day) if owner else {}
        accounts = {"session": self.account, **of_owner, **shared_accounts(agent, day)}
        config = self._caps.get()
        if config.run_usd is None and config.run_tokens is None:
            return accounts
        return {"run": f"{self.account}/{self._run}", **accounts}

    async def total(self) -> Amount:
        """What this session and its sub-agents have spent."""
        await self._tally.flush()
        return (await self._ledger.standing([self.account]))[self.account].spent

    async def status(self, agent: str) -> list[CapStatus]:
        """Each cap that is set, for the agent of this name. The run's are the latest run's.

        In an owner's session, the caps that count other people's spend are left out.
        """
        await self._tally.flush()
        owner = self._view.owner
        caps = self._caps.get().caps(self.accounts(agent, self._run, date.today(), owner))
        caps = [cap for cap in caps if not owner or is_private(cap.key)]
        return await status_of(self._ledger, [self._caps.extended(cap) for cap in caps])


def session_account(collection: str | None, session_id: str) -> str:
    """Two workspaces can each have a session of the same name."""
    return f"session:{collection}/{session_id}"


async def status_of(ledger: Ledger, caps: list[Cap]) -> list[CapStatus]:
    accounts = {cap.account + suffix for cap in caps for suffix in ("", UNCONFIRMED)}
    now = await ledger.standing(accounts) if caps else {}
    return [
        CapStatus(
            cap.key,
            cap.unit,
            cap.value,
            spent=now[cap.account].spent.of(cap.unit),
            reserved=now[cap.account].reserved.of(cap.unit),
            unconfirmed=now[cap.account + UNCONFIRMED].spent.of(cap.unit),
        )
        for cap in caps
    ]
