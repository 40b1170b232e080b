"""What other plugins can use or replace."""

from .caps import Caps
from .ledger import UNCONFIRMED, Amount, Cap, Entry, Hold, Ledger, LedgerError, Spend, Standing
from .on_limit import OnLimit
from .owners import OwnerSpend, owner_spend
from .prices.facts import Prices
from .spending import CapStatus, Spending

__all__ = [
    "UNCONFIRMED",
    "Amount",
    "Cap",
    "CapStatus",
    "Caps",
    "Entry",
    "Hold",
    "Ledger",
    "LedgerError",
    "OnLimit",
    "OwnerSpend",
    "Prices",
    "Spend",
    "Spending",
    "Standing",
    "owner_spend",
]
