"""AG-UI: agents for other people's chat front ends."""

from minimal_agent import hookimpl


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from .routes import router

    return [router]
