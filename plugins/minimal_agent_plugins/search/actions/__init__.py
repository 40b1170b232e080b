"""With many tools, the model is shown the core ones, and finds the rest in a catalog."""

from minimal_agent import hookimpl

requires = ["search"]


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service

    from .finder import Finder

    return [Service(Finder, Finder)]


@hookimpl
def register_tools() -> list[object]:
    from .advertiser import Actions

    return [Actions]
