"""The remote agents of the settings, as a team's delegates."""

from minimal_agent.config import Config
from minimal_agent_plugins._shared.sdks import import_with_sdk
from minimal_agent_plugins.team.api import Delegate, Request

from .config import A2AConfig, Remote


class RemoteAgent:
    resumable = False  # a remote need not notice that a message is a repeat

    def __init__(self, name: str, remote: Remote) -> None:
        self.name = name
        self.description = remote.description
        self._remote = remote

    async def run(self, request: Request) -> str:
        client = await import_with_sdk(f"{__package__}.client", "A2A", "a2a")
        answer: str = await client.RemoteTask(self.name, self._remote, request).run()
        return answer


def remote_agents(config: Config) -> list[Delegate]:
    return [RemoteAgent(name, remote) for name, remote in config.table("a2a", A2AConfig).agents.items()]
