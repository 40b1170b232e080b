"""What must agree before a model is called."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from attrs import Factory, define, frozen

from .._values.provider import ModelRequest
from .._values.replies import Usage
from ..errors import MinimalAgentError
from .facts import ModelFacts

if TYPE_CHECKING:
    from .llm import LLM


class LimitReached(MinimalAgentError):
    """Stops a run with the status `limit`. The message names the limit, its value and its key."""

    def __init__(self, message: str, *, key: str = "", extendable: bool = False) -> None:
        super().__init__(message)
        self.key = key
        self.extendable = extendable


@define(kw_only=True)
class PlannedCall:
    """One attempt at a model call."""

    llm: "LLM"
    facts: ModelFacts
    request: ModelRequest
    input_bytes: int
    """The size of the request's body."""
    max_output_tokens: int | None
    """The output limit that will be sent. A gate may lower it, or set it if there is none."""
    purpose: str
    """"turn" for the loop's own calls, "side" for `llm.generate()` in a tool or projection, and "direct"
    for one outside the agent's runs."""
    agent: str
    """The name of the session's agent."""
    session_id: str | None
    agent_id: str | None
    """The sub-agent that calls, if one does."""
    run_id: str
    """The outermost run's, so that a sub-agent's calls count towards it."""
    owner: str | None = None
    """Whom the call is made for. A refusal reaches them, so it must say nothing of others' spend."""
    attempt: object = Factory(object)
    """An agent that is asked in a tool passes its caller's gates, and then its own. Each set is given a
    `PlannedCall` of its own, and they share this."""
    can_ask: bool = True
    """False outside a run, and in another thread than the run's, where no answer would arrive."""


@frozen(kw_only=True)
class CallOutcome:
    """How an attempt ended."""

    call: PlannedCall
    usage: Usage | None
    """None if nothing can have been billed. An estimate, if the provider did not count it all."""
    complete: bool
    counted: Usage | None = None
    """What the provider had counted when a reply broke off."""


class BudgetGate(ABC):
    """Must agree before each attempt at a model call, and learns what it came to."""

    once_per_call: bool = False
    """Whether a sub-agent with settings of its own shares its parent's instance, and adds none."""

    @abstractmethod
    async def reserve(self, call: PlannedCall) -> Any:
        """Raise `LimitReached` to refuse. What this returns is passed to `settle`."""

    def estimate(self, reservation: Any, outcome: CallOutcome) -> Usage | None:
        """For a call that the provider did not count: what to bill in place of `outcome.usage`."""
        return None

    async def settle(self, reservation: Any, outcome: CallOutcome) -> None:  # noqa: B027
        """Called once for each reservation, however the attempt ended. It may be a plain function too."""
