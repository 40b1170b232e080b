"""Where file tools and commands act, and what they are kept from."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service

    from .api import Environment, ReadableFolders
    from .host import HostEnvironment

    return [Service(Environment, HostEnvironment), ReadableFolders]
