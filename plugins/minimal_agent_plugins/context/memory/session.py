"""The memories that one session can reach: the shared ones, and its agent's own."""

from collections.abc import Callable
from pathlib import Path

from minimal_agent import SessionView
from minimal_agent.agent import AgentSpec
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from .api import Memories

OWN = "own/"


class SessionMemories:
    def __init__(self, memories: Memories, session: SessionView, agent: AgentSpec) -> None:
        self._memories = memories
        self._session = session
        self._agent = agent.name

    @property
    def collection(self) -> str:
        return f"memory:{self._workspace}:{self._agent}"

    async def texts(self) -> dict[str, str]:
        """By name. The agent's own start with "own/"."""
        shared, own = await off_loop(
            lambda: [self._memories.texts(self._workspace, each) for each in (None, self._agent)]
        )
        return shared | {OWN + name: text for name, text in own.items()}

    async def change(self, name: str, edit: Callable[[str | None], str | None]) -> None:
        owner = self._agent if name.startswith(OWN) else None
        await off_loop(self._memories.change, self._workspace, owner, name.removeprefix(OWN), edit)

    @property
    def _workspace(self) -> Path:
        if self._session.workspace_root is None:
            raise ToolError("memory needs a workspace. Give workspace_root to the agent.")
        return self._session.workspace_root
