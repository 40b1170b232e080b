"""Marks text from outside as data, and flags text that tries to give the model orders."""

from minimal_agent import hookimpl


@hookimpl
def register_state() -> list[object]:
    from .guard import Exposure

    return [Exposure]


@hookimpl
def register_tool_guards() -> list[object]:
    from .guard import Threats

    return [Threats]
