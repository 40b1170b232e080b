"""What a tool returns to end its run, or to pass the session to another agent."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol

from attrs import field, frozen
from pydantic import BaseModel, ConfigDict

from ..._plugins.needs import Need
from ..._values.provider import LLMTool
from ...errors import ConfigError
from ..context.sources import gather_needs
from ..session.calling import function_needs
from ..spec import AgentSpec
from .base import AnyTool, BaseTool, ToolContext
from .origin import as_declared
from .services import tool_needs

UNNAMED = "default"
NEEDS_NAME = 'An agent that is handed a session is found again by its name. Give it one: Agent(name="...").'


@frozen
class Finish:
    """Return it from a tool: the run completes with `value` as its output, and no further model call."""

    value: Any = None


class FailRun(Exception):
    """A tool raises it for a mistake of the program's. The run then raises `error`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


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


class _NoArguments(BaseModel):
    model_config = ConfigDict(defer_build=True)


class TransferTool(BaseTool[BaseModel, Handoff]):
    """What the model calls to choose one of an agent's `handoffs`."""

    input_schema = _NoArguments
    is_read_only = True
    category = "handoff"

    def __init__(self, handoff: Handoff) -> None:
        self._handoff = handoff
        self.name = tool_name(f"transfer_to_{handoff.agent.spec.name}")

    def as_llm_tool(self) -> LLMTool:
        text = f"Hand the conversation over to {self._handoff.agent.spec.name}, who answers from then on."
        return LLMTool(
            name=self.name,
            description=f"{text} {self._handoff.description or ''}".strip(),
            parameters={"type": "object", "properties": {}},
        )

    async def invoke(self, args: BaseModel, ctx: ToolContext) -> Handoff:
        return self._handoff


def tool_name(text: str) -> str:
    """One that every provider takes."""
    return re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:64]


def handoffs_of(agent: AgentSpec) -> list[Handoff]:
    handoffs = [each if isinstance(each, Handoff) else Handoff(each) for each in agent.handoffs]
    if any(each.agent.spec.name == UNNAMED for each in handoffs):
        raise ConfigError(NEEDS_NAME)
    return handoffs


def unmet_needs(agent: AgentSpec, validators: Iterable[Callable[..., object]] = ()) -> list[Need]:
    """The services that it must get from the run, or from the agent that it works under."""
    users: list[tuple[object, Iterable[Need]]] = [
        (tool, tool_needs(tool)) for tool in map(as_declared, agent.tools)
    ]
    users += [(type(source), gather_needs(source)) for source in agent.context_sources or ()]
    for function, skip in [(agent.prompt, 0), *((each, 1) for each in validators)]:
        if callable(function):
            with suppress(ConfigError):  # a run's services may yet resolve its annotations
                users.append((function, function_needs(function, agent.runtime.overrides or (), skip)))
    container = agent.runtime.container
    return [
        need
        for user, needs in users
        for need in needs
        if not (need.optional or need.kind in container.services or container.offer_for(need, user))
    ]


def transfer_tools(agent: AgentSpec) -> list[AnyTool]:
    return [TransferTool(each) for each in handoffs_of(agent) if each.offered]
