"""What a tool returns to end its run, or to pass the session to another agent."""

from typing import Any, Protocol

from attrs import field, frozen

from ...errors import ConfigError
from ..spec import AgentSpec


@frozen
class Finish:
    """Return it from a tool: the run completes with `value` as its output, and no further model call."""

    value: Any = None


class HasSpec(Protocol):
    """An `Agent`, as the engine sees it."""

    spec: AgentSpec


@frozen
class Handoff:
    """Return it from a tool: the session goes on with that agent's prompt, tools and model.

    In `Agent(handoffs=...)`, it says how the model is offered that agent.
    """

    agent: HasSpec
    description: str | None = field(default=None, kw_only=True)
    """What the agent is for, so that the model can choose."""
    offered: bool = field(default=True, kw_only=True)
    """If false the model gets no tool for it, and only a tool of your own hands the session over."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(getattr(self.agent, "spec", None), AgentSpec):
            raise ConfigError(f"A handoff needs an Agent, not {self.agent!r}.")
