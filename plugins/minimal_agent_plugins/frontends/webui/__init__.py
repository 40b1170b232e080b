"""The web chat that the server shows at `/`."""

from minimal_agent import hookimpl


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from . import inspector, page, session

    return [page.router, session.router, inspector.router]
