"""Keeps secrets out of requests and tool results."""

from minimal_agent import hookimpl

api_version = 1


@hookimpl
def register_services() -> list[object]:
    from .scrubber import Scrubber

    return [Scrubber]


@hookimpl
def register_projections() -> list[object]:
    from .requests import Redaction

    return [Redaction]


@hookimpl
def register_tool_guards() -> list[object]:
    from .guard import ResultGuard

    return [ResultGuard]
