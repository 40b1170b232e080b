"""The seam for running a host's turns in other processes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from minimal_agent import Agent, ConfigError, Session

from .session import SessionDriver


class Runner(ABC):
    """Runs a host's turns elsewhere. It takes up unfinished turns itself, so the host resumes none."""

    lifetime: ClassVar[str] = "process"

    @abstractmethod
    async def attach(self, name: str, agent: Agent, session: Session) -> SessionDriver:
        """A live session that passes input on, and follows the session wherever it runs."""

    @abstractmethod
    async def busy(self, base_dir: Path) -> set[str]:
        """The ids of a collection's sessions that have work."""


def runner_of(agents: Mapping[str, Agent]) -> Runner | None:
    """The runner that the agents' plugins offer, if they do."""
    offered = {name: agent for name, agent in agents.items() if Runner in agent.runtime.container.services}
    if offered and (local := agents.keys() - offered.keys()):
        raise ConfigError(
            f"The agent {min(offered)!r} runs on workers, and {min(local)!r} does not. Give both the same "
            "settings for that, or serve them apart."
        )
    return next((agent.runtime.service(Runner) for agent in offered.values()), None)  # type: ignore[type-abstract]
