"""Lets the model call many tools from one script."""

from minimal_agent import hookimpl

api_version = 1


@hookimpl(tryfirst=True)  # only the first presenter counts
def register_tools() -> list[object]:
    from .tool import Presenter, RunScript

    return [RunScript, Presenter]


@hookimpl
def register_state() -> list[object]:
    from .journal import Journal

    return [Journal]


@hookimpl
def register_tool_guards() -> list[object]:
    from .guard import ScriptGuard

    return [ScriptGuard]
