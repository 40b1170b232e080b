"""The memories that one session can reach: of its owner's, those for all agents and its agent's own."""

from collections.abc import Callable
from pathlib import Path

from minimal_agent import SessionView
from minimal_agent.agent import AgentSpec
from minimal_agent.plugins import ForgetRequest, off_loop
from minimal_agent.tools import ToolError
from minimal_agent_plugins.search.api import owned

from .api import Memories
from .files import FileMemories

OWN = "own/"


class SessionMemories:
    def __init__(self, memories: Memories, session: SessionView, agent: AgentSpec) -> None:
        self._memories = memories
        self._session = session
        self._agent = agent.name

    @property
    def collection(self) -> str:
        return owned(self._session.owner, f"memory:{self._workspace}:{self._agent}")

    async def texts(self) -> dict[str, str]:
        """By name. The agent's own start with "own/"."""
        read, workspace, owner = self._memories.texts, self._workspace, self._session.owner
        shared, own = await off_loop(lambda: [read(workspace, each, owner) for each in (None, self._agent)])
        return shared | {OWN + name: text for name, text in own.items()}

    async def change(self, name: str, edit: Callable[[str | None], str | None]) -> None:
        agent = self._agent if name.startswith(OWN) else None
        name = name.removeprefix(OWN)
        await off_loop(self._memories.change, self._workspace, agent, name, edit, self._session.owner)

    @property
    def _workspace(self) -> Path:
        if self._session.workspace_root is None:
            raise ToolError("memory needs a workspace. Give workspace_root to the agent.")
        return self._session.workspace_root


async def forget_memories(request: ForgetRequest) -> dict[str, int]:
    removed = 0
    # Files may be left from before another store was chosen.
    for store in (request.service(Memories), FileMemories()):  # type: ignore[type-abstract]
        removed += await off_loop(store.forget, request.owner, request.workspaces)
    return {"memories": removed}
