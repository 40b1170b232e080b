"""The web chat that the server shows at `/`."""

from minimal_agent import hookimpl


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from . import (
        assets,
        branches,
        choices,
        commands,
        detail,
        listing,
        pages,
        panels,
        resending,
        session,
        trace,
    )

    return [
        assets.router,
        listing.router,
        commands.router,
        session.router,
        choices.router,
        branches.router,
        pages.router,
        resending.router,
        detail.router,
        trace.router,
        panels.router,
    ]


@hookimpl
def register_hookspecs() -> list[object]:
    from . import api

    return [api]


@hookimpl
def register_forgetters() -> list[object]:
    from .catalog import forget_catalogs

    return [forget_catalogs]
