"""Keeps images and PDFs as blobs. The transcript refers to them, and they are encoded only to be sent."""

from minimal_agent import hookimpl


@hookimpl
def register_turn_steps() -> list[object]:
    from .store import KeepMedia

    return [KeepMedia]


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from .routes import router

    return [router]


@hookimpl
def register_commands() -> list[object]:
    from .slash import IMAGE

    return [IMAGE]
