"""`install`: the model adds a skill, a pipeline or a view, with the person's consent."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .offer import InstallTools

    return [InstallTools]


@hookimpl
def register_hookspecs() -> list[object]:
    from . import api

    return [api]
