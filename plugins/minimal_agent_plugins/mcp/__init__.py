"""The Model Context Protocol: using MCP servers' tools, and serving agents as such tools."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from .config import McpConfig
    from .servers import Servers

    return [McpConfig, Servers]


@hookimpl
def register_tools() -> list[object]:
    from .offer import ManageTools
    from .servers import Servers

    return [Servers, ManageTools]


@hookimpl
def register_context_sources() -> list[object]:
    from .instructions import ServerInstructions

    return [ServerInstructions]


@hookimpl
def register_commands() -> list[object]:
    from .commands import mcp
    from .slash import COMMANDS

    return [mcp, *COMMANDS]


@hookimpl
def register_hookspecs() -> list[object]:
    from . import api

    return [api]


@hookimpl(optionalhook=True)
def register_event_kinds() -> list[object]:
    from minimal_agent_plugins.hooks.api import EventKind

    return [EventKind("mcp_resource_updated", ("server", "uri"))]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check

    return [check]
