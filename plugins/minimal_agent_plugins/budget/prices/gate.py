"""A cap of the user's own is never kept by someone else's price."""

from minimal_agent.config import Config
from minimal_agent.llm import BudgetGate, PlannedCall
from minimal_agent.plugins import PluginSet

from ..refusals import for_operator

_SPANS = ("run", "session", "agent", "daily", "monthly", "owner_daily", "owner_monthly")
_CAPS = [f"{span}_usd" for span in _SPANS]


class TrustedPrices(BudgetGate):
    lifetime = "process"

    def __init__(self, config: Config, plugins: PluginSet) -> None:
        own = config.trusted_only()
        keys = _CAPS if "budget" in plugins.names else ()
        self._cap = next((f"budget.{key}" for key in keys if own.origin("budget", key)), None)

    async def reserve(self, call: PlannedCall) -> None:
        if self._cap and not call.facts.price_trusted and (call.owner or "owner_" not in self._cap):
            raise for_operator(
                call,
                f"The price of {call.llm.model} rests on this workspace's settings, which are not trusted, "
                f"so {self._cap} cannot be kept. Read them, then run: minimal-agent trust",
                self._cap,
            )
