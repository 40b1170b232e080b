"""`minimal-agent plugins`, for what is installed, and `minimal-agent forget`, which removes an owner."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .commands import plugins
    from .forget import forget

    return [plugins, forget]
