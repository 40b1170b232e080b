"""What the tools that act in a workspace have in common."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from minimal_agent.tools import BaseTool, ToolContext, ToolError

In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out")


class WorkspaceTool(BaseTool[In, Out]):
    """A tool that acts in the workspace it was given, or else in the session's."""

    def __init__(self, workspace_root: Path | str | None = None) -> None:
        self.workspace_root = None if workspace_root is None else Path(workspace_root).expanduser().absolute()

    def workspace(self, ctx: ToolContext) -> Path:
        """The folder to act in. Raises `ToolError` if there is none."""
        root = self.workspace_root or ctx.session.workspace_root
        if root is None:
            raise ToolError(f"{self.name} has no workspace. Give workspace_root to the tool or to the agent.")
        return root
