"""Lets a model be called only in working hours."""

from minimal_agent import hookimpl

api_version = 1


@hookimpl
def register_services() -> list[object]:
    from .api import Clock

    return [Clock]


@hookimpl
def register_budget_gates() -> list[object]:
    from .gate import WorkingHours

    return [WorkingHours]
