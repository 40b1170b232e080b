"""Prices, and caps on money and tokens that are reserved before each call."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service

    from .api import Caps, Ledger, OnLimit, Spending
    from .in_memory import MemoryLedger
    from .sqlite import SqliteLedger
    from .tally import Tally

    return [Service(Ledger, SqliteLedger, in_memory=MemoryLedger), Tally, OnLimit, Caps, Spending]


@hookimpl
def register_state() -> list[object]:
    from .caps import Extensions, Tightened

    return [Extensions, Tightened]


@hookimpl
def register_budget_gates() -> list[object]:
    from .gate import CapGate

    return [CapGate]


@hookimpl
def register_turn_steps() -> list[object]:
    from .repeats import Repeats
    from .steps import KeepLimits, SaveSpend, TurnLimit

    return [KeepLimits, TurnLimit, Repeats, SaveSpend]


@hookimpl
def register_commands() -> list[object]:
    from .command import budget
    from .slash import COMMANDS

    return [budget, *COMMANDS]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check_ledger

    return [check_ledger]


@hookimpl
def register_forgetters() -> list[object]:
    from .owners import forget_accounts

    return [forget_accounts]
