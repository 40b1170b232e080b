"""What a front end, or a plugin that works in live sessions, uses."""

from .approving import answer_for_client
from .host import Host, host_of
from .owner_host import OwnerHost
from .runner import Runner, runner_of
from .session import SessionDriver, driver_of
from .shutdown import on_shutdown
from .steps import LiveStep

__all__ = [
    "Host",
    "LiveStep",
    "OwnerHost",
    "Runner",
    "SessionDriver",
    "answer_for_client",
    "driver_of",
    "host_of",
    "on_shutdown",
    "runner_of",
]
