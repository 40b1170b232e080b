"""`minimal-agent mcp serve`: agents as the tools of an MCP server."""

from minimal_agent import hookimpl


@hookimpl(optionalhook=True)
def register_mcp_commands() -> list[object]:
    from .command import serve

    return [serve]
