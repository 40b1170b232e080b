"""The `[budget]` table."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from minimal_agent.config import Narrow
from minimal_agent.plugins import owner_key
from minimal_agent.session import Owner

from .ledger import UNITS, Cap

Usd = Annotated[NonNegativeFloat | None, Narrow(min)]
Tokens = Annotated[NonNegativeInt | None, Narrow(min)]
NOT_CAPS = frozenset({"warn_ratio", "on_limit", "max_failing_repeats", "max_unchanged_repeats"})
STRICTEST_FIRST = ("stop", "ask", "extend")


class BudgetConfig(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    run_usd: Usd = None
    run_tokens: Tokens = None
    session_usd: Usd = None
    session_tokens: Tokens = None
    agent_usd: Usd = None
    agent_tokens: Tokens = None
    daily_usd: Usd = None
    daily_tokens: Tokens = None
    monthly_usd: Usd = None
    monthly_tokens: Tokens = None
    owner_daily_usd: Usd = None
    owner_daily_tokens: Tokens = None
    owner_monthly_usd: Usd = None
    owner_monthly_tokens: Tokens = None
    calls_per_minute: Annotated[PositiveInt | None, Narrow(min)] = None
    max_failing_repeats: Annotated[int, Field(ge=2), Narrow(min)] = 6
    """How many replies may make one call that fails in the same way."""
    max_unchanged_repeats: Annotated[int, Field(ge=2), Narrow(min)] = 20
    """The same for a call that succeeds, such as a poll."""
    warn_ratio: Annotated[float, Field(gt=0, le=1)] = 0.8
    on_limit: Annotated[
        Literal["ask", "extend", "stop"], Narrow(lambda a, b: min(a, b, key=STRICTEST_FIRST.index))
    ] = "ask"

    @property
    def limits_calls(self) -> bool:
        return any(getattr(self, key) is not None for key in self.model_fields_set - NOT_CAPS)

    def caps(self, accounts: Mapping[str, str]) -> list[Cap]:
        """`accounts` is by span, such as "daily"."""
        return [
            Cap(f"budget.{span}_{unit}", account, unit, value)
            for span, account in accounts.items()
            for unit in UNITS
            if (value := vars(self).get(f"{span}_{unit}")) is not None
        ]


def shared_accounts(agent: str, day: date) -> dict[str, str]:
    """Those that outlast a session."""
    return {"agent": f"agent:{agent}", "daily": f"day:{day}", "monthly": f"month:{day:%Y-%m}"}


def owner_accounts(owner: Owner, day: date) -> dict[str, str]:
    """One owner's. No cap is on the first, which is all that they ever spent."""
    total = f"owner:{owner_key(owner)}"
    return {
        "owner": total,
        "owner_daily": f"{total}/day:{day}",
        "owner_monthly": f"{total}/month:{day:%Y-%m}",
    }


def is_private(key: str) -> bool:
    """Whether a cap counts only one owner's spend, so that they may see it."""
    return key.removeprefix("budget.").startswith(("run_", "session_", "owner_"))
