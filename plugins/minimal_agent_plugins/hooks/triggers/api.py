"""The services by which triggers work across machines."""

from collections.abc import Sequence
from typing import Protocol

from minimal_agent import ConfigError
from minimal_agent_plugins.server.live.api import Host

from .config import Job
from .schedule import LATE_SECONDS, Schedule

__all__ = ["LATE_SECONDS", "Job", "Register", "Schedule", "Scheduler", "fire"]


class Register(Protocol):
    """A process service: what all processes agree on. A call may be repeated, and changes nothing then."""

    async def knows(self, trigger: str, occurrence: str, now: float) -> bool:
        """Whether it is remembered as delivered."""

    async def remember(self, trigger: str, occurrence: str, now: float, seconds: float) -> None:
        """Note that it was delivered. `seconds` may be infinite."""

    async def admit(self, trigger: str, occurrence: str, now: float, limit: int, seconds: float) -> float:
        """Give it one of the `limit` places that there are in any `seconds`, unless it has one.

        Returns 0, or how long to wait.
        """

    async def sessions(self, folder: str) -> dict[str, str]:
        """Each trigger's own session in a collection."""

    async def assign(self, trigger: str, folder: str, session: str, replacing: str | None) -> str:
        """Make it the trigger's own, unless that is no longer `replacing`. Returns the one that is."""


class Scheduler(Protocol):
    """An optional process service that keeps time for the cron jobs, in place of this process."""

    async def keep(self, agent: str, jobs: Sequence[Job]) -> None:
        """Have `fire` called, in some process, whenever one of an agent's jobs is due, and for no other
        job of that agent. It is called at the start and after each edit, and again if it raises.
        """


async def fire(host: Host, agent: str, identity: str, due: float) -> None:
    """Deliver one occurrence of a job, unless it was already or is over `LATE_SECONDS` late."""
    from .background import triggers_of

    if not (triggers := triggers_of(host.agents[host.name_of(agent)])):
        raise ConfigError(f"The 'triggers' plugin is not selected here, so this job cannot run: {identity}.")
    await triggers.fire(host, agent, identity, due)
