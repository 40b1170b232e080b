"""Decides which tool calls go ahead, ask or are refused."""

from minimal_agent import hookimpl


@hookimpl
def register_tool_guards() -> list[object]:
    from .guard import Permissions

    return [Permissions]
