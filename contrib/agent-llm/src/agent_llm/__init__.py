"""The tools of installed llm plugins, as minimal_agent's."""

from minimal_agent import hookimpl
from minimal_agent.plugins import Tools

from .plugin import ConfiguredTools, from_llm

__all__ = ["from_llm"]

api_version = 1
dormant = True


def needed_modules(name: str, entry: dict[str, object]) -> list[str]:
    """For `plugins freeze`: the llm plugin that has this entry's tool."""
    from .installed import modules_with

    return modules_with(str(entry.get("name") or name))


@hookimpl
def register_tools() -> Tools:
    return [ConfiguredTools]
