"""The tools of installed llm plugins, as minimal_agent's."""

from minimal_agent import hookimpl
from minimal_agent.plugins import Tools

from .plugin import ConfiguredTools, from_llm

__all__ = ["from_llm"]

api_version = 1
dormant = True


@hookimpl
def register_tools() -> Tools:
    return [ConfiguredTools]
