"""For `minimal-agent doctor`."""

from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding

from .config import BudgetConfig
from .ledger import Ledger, LedgerError


async def check_ledger(runtime: Runtime) -> list[Finding]:
    try:
        await runtime.service(Ledger).standing(["doctor"])  # type: ignore[type-abstract]
    except LedgerError as error:
        is_needed = runtime.service(BudgetConfig).limits_calls
        return [Finding("error" if is_needed else "warning", "budget", str(error))]
    return [Finding("ok", "budget", "the ledger can be used")]
