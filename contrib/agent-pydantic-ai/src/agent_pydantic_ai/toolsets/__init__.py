"""pydantic-ai's toolsets and tools, as minimal_agent's."""

from minimal_agent import hookimpl
from minimal_agent.plugins import ContextSources, Tools, TurnSteps

from .plugin import ConfiguredToolsets, from_pydantic_ai

__all__ = ["from_pydantic_ai"]

api_version = 1
dormant = True


@hookimpl
def register_tools() -> Tools:
    return [ConfiguredToolsets]


@hookimpl
def register_context_sources() -> ContextSources:
    return [ConfiguredToolsets]


@hookimpl
def register_turn_steps() -> TurnSteps:
    return [ConfiguredToolsets]
