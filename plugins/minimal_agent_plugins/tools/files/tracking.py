"""Which version of each file a session has seen, so that it never overwrites another."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from minimal_agent.plugins import off_loop
from minimal_agent.session import State
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import WorkspaceTool

MAX_WHOLE = 16 * 1024 * 1024
"""The largest file that is held in memory to be changed or searched."""


async def _digest(data: bytes) -> str:
    return await off_loop(lambda: sha256(data).hexdigest())


class ReadLog(State):
    name = "files.read"

    def reset(self) -> None:
        self._seen: dict[str, str] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self._seen[data["path"]] = data["sha256"]

    async def saw(self, workspace: Path, path: str, content: bytes) -> None:
        key, digest = str(workspace / path), await _digest(content)
        if self._seen.get(key) != digest:
            self.record(path=key, sha256=digest)

    async def require(self, workspace: Path, path: str, content: bytes) -> None:
        seen = self._seen.get(str(workspace / path))
        if seen is None:
            raise ToolError(f"{path} exists and this session has not read it. Read it with read_file first.")
        if seen != await _digest(content):
            raise ToolError(f"{path} has changed since this session read it. Read it again first.")


In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out")


class TrackedTool(WorkspaceTool[In, Out]):
    category = "files"

    def __init__(
        self, workspace_root: Path | str | None = None, read_timestamps: dict[str, float] | None = None
    ) -> None:
        """`read_timestamps` has no effect: a tool serves many sessions, and each tracks its own reads."""
        super().__init__(workspace_root)
