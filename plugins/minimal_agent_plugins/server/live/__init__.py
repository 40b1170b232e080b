"""Sessions that run whatever is posted to them, and the host of many."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.live import LiveSessions
    from minimal_agent.plugins import Service

    from .service import Drivers

    return [Service(LiveSessions, Drivers)]
