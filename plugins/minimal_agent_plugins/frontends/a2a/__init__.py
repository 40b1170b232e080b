"""The Agent2Agent protocol: serving our agents, and delegating to others'."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from .config import A2AConfig

    return [A2AConfig]


@hookimpl(optionalhook=True)
def register_routes() -> list[object]:
    from .routes import router

    return [router]


@hookimpl(optionalhook=True)
def register_delegates() -> list[object]:
    from .delegate import remote_agents

    return [remote_agents]
