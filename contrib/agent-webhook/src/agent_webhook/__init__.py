"""Notifies a webhook when a run ends or waits."""

from minimal_agent import hookimpl

api_version = 1


@hookimpl
def register_services() -> list[object]:
    from .outbox import Outbox

    return [Outbox]


@hookimpl
def register_consumers() -> list[object]:
    from .notifier import Notifier

    return [Notifier]
