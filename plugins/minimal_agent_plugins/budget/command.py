"""`minimal-agent budget`."""

from datetime import date, timedelta
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from minimal_agent.cli import agent_option, configured_runtime, echo, echo_json, echo_table, json_option

if TYPE_CHECKING:
    from minimal_agent.plugins import Runtime

    from .ledger import Cap, Spend
    from .spending import CapStatus


@click.command()
@agent_option
@click.option(
    "--days", type=click.IntRange(1, 36500), default=30, show_default=True, help="How far back to look."
)
@click.option("--owner", help="Show what this owner has spent, and their caps.")
@json_option
def budget(agent: str | None, days: int, owner: str | None, as_json: bool) -> None:
    """Show spend by day, agent and model, and how much of each cap is used."""
    import asyncio

    from .config import BudgetConfig, shared_accounts
    from .ledger import UNCONFIRMED, Ledger, Spend
    from .spending import status_of

    runtime, today = configured_runtime(agent=agent), date.today()
    if owner is not None:
        _show_owner(runtime, owner, as_json)
        return
    ledger = runtime.service(Ledger)  # type: ignore[type-abstract]
    caps = runtime.service(BudgetConfig).caps(shared_accounts(runtime.config.agent or "default", today))
    entries = asyncio.run(ledger.report(today - timedelta(days - 1)))
    entries = [each for each in entries if agent in (None, each.agent)]
    statuses = asyncio.run(status_of(ledger, caps))
    total = reduce(Spend.plus, (each.spend for each in entries), Spend())
    if as_json:
        spend = [
            {
                "day": each.day,
                "agent": each.agent,
                "model": each.model.removesuffix(UNCONFIRMED),
                "unconfirmed": each.model.endswith(UNCONFIRMED),
                **_data(each.spend),
            }
            for each in entries
        ]
        echo_json({"spend": spend, "total": _data(total), "caps": [each._asdict() for each in statuses]})
        return
    if entries:
        rows = [(each.day, each.agent, each.model, *_cells(each.spend)) for each in entries]
        header = ("DAY", "AGENT", "MODEL", "CALLS", "INPUT", "CACHED", "OUTPUT", "COST")
        echo_table(header, [*rows, ("total", "", "", *_cells(total))])
    else:
        echo("No calls in this time.", err=True)
    _show_caps(caps, statuses)


def _show_owner(runtime: "Runtime", owner: str, as_json: bool) -> None:
    import asyncio

    from .config import BudgetConfig, owner_accounts
    from .owners import spend_of

    spend = asyncio.run(spend_of(runtime, owner))
    amounts = {"today": spend.today, "month": spend.month, "total": spend.total}
    if as_json:
        spent = {span: amount._asdict() for span, amount in amounts.items()}
        echo_json({**spent, "caps": [each._asdict() for each in spend.caps]})
        return
    rows = [(span, f"{amount.tokens:,}", f"${amount.usd:,.4f}") for span, amount in amounts.items()]
    echo_table(("SPAN", "TOKENS", "COST"), rows)
    _show_caps(runtime.service(BudgetConfig).caps(owner_accounts(owner, date.today())), spend.caps)


def _show_caps(caps: "list[Cap]", statuses: "list[CapStatus]") -> None:
    for cap, status in zip(caps, statuses, strict=True):
        echo(f"{cap.key}: {cap.show(status.spent)} of {cap.show(cap.value)}{cap.note(status.unconfirmed)}")


def _data(spend: "Spend") -> dict[str, Any]:
    rate = spend.cached_tokens / spend.prompt_tokens if spend.prompt_tokens else None
    return {**spend._asdict(), "cache_hit_rate": rate}


def _cells(spend: "Spend") -> tuple[str, ...]:
    cost = f"${spend.usd:,.4f}"
    if spend.unpriced_calls:
        cost = "unknown" if spend.unpriced_calls == spend.calls else f"{cost} + unknown"
    rate = _data(spend)["cache_hit_rate"] or 0
    return f"{spend.calls:,}", f"{spend.prompt_tokens:,}", f"{rate:.0%}", f"{spend.completion_tokens:,}", cost
