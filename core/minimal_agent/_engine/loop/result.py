"""What `Agent.ask` returns."""

from typing import Any

from attrs import frozen

from ..._values.replies import Usage


@frozen(kw_only=True)
class AskResult:
    """How a run ended, and what it answered."""

    text: str
    """The run's last reply."""
    output: Any
    """The validated object, if one was asked for and the run completed."""
    status: str
    reason: str | None
    """Why the run stopped, unless it completed."""
    usage: Usage
    """Of this run, with its sub-agents."""
    session_id: str

    @property
    def cost_usd(self) -> float | None:
        """None if a price is unknown."""
        return self.usage.cost_usd
