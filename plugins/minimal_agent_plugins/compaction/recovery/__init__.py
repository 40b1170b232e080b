"""Keeps a session going when the provider rejects something in its history. The transcript keeps it all."""

from minimal_agent import hookimpl


@hookimpl
def register_state() -> list[object]:
    from .changes import Changes

    return [Changes]


@hookimpl
def register_projections() -> list[object]:
    from minimal_agent_plugins.context.media.api import SendMedia

    from .projection import Mender

    # A session may hold references to blobs whether or not the media plugin is selected today.
    return [Mender, SendMedia]


@hookimpl
def register_turn_steps() -> list[object]:
    from .step import Recover

    return [Recover]


@hookimpl
def register_middleware() -> list[object]:
    from .step import Recover

    return [Recover]
