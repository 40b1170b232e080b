"""Rules that react to events with a message, a program or a pipeline."""

from minimal_agent import hookimpl


@hookimpl
def register_hookspecs() -> list[object]:
    from . import specs

    return [specs]


@hookimpl
def register_services() -> list[object]:
    from .api import EventKinds, Events

    return [EventKinds, Events]
