"""What `Agent.ask` returns."""

from typing import Any, Generic

from attrs import frozen
from typing_extensions import TypeVar

from ..._values.replies import Usage

T = TypeVar("T", covariant=True, default=Any)


@frozen(kw_only=True)
class AskResult(Generic[T]):
    """How a run ended, and what it answered."""

    text: str
    """The run's last reply."""
    output: T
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
