"""`spawn_agents`: fanning work out to sub-agents."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .tool import SpawnAgents

    return [SpawnAgents()]
