"""What servers say about using their tools."""

from minimal_agent import SessionView
from minimal_agent.context_sources import Placement
from minimal_agent_plugins._shared.fencing import fence

from .servers import Servers


class ServerInstructions:
    name = "mcp"
    placement = Placement.RUN
    stays = True

    async def gather(self, session: SessionView, *, servers: Servers) -> dict[str, str]:
        return {
            f"How the MCP server {name} says its tools are used": fence(
                each.instructions, f"the MCP server {name}"
            )
            for name, each in servers.connections.items()
            if each.instructions
        }
