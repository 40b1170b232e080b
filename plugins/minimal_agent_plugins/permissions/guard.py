"""Modes, and tools that are allowed by name."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from minimal_agent.config import ADD, NEEDS_TRUST, Narrow
from minimal_agent.tools import Allow, AnyTool, Ask, GuardedCall, ToolGuard, Verdict

Mode = Literal["read-only", "ask", "auto"]
_STRICTEST_FIRST = ("read-only", "ask", "auto")


def _stricter(a: Mode, b: Mode) -> Mode:
    return min(a, b, key=_STRICTEST_FIRST.index)


class PermissionsConfig(BaseModel):
    mode: Annotated[Mode, Narrow(_stricter, agents_may_widen=True)] = "ask"
    allow: Annotated[list[str], ADD, NEEDS_TRUST] = Field(default_factory=list)


class Permissions(ToolGuard):
    lifetime = "process"

    def __init__(self, config: PermissionsConfig) -> None:
        self._config = config

    def hides(self, tool: AnyTool) -> str | None:
        if self._config.mode == "read-only" and not tool.is_read_only:
            return f"{tool.name} can change things, and the mode is read-only. Use --mode ask to lift it."
        return None

    async def check(self, call: GuardedCall) -> Verdict | None:
        tool = call.tool
        if not call.needs_permission:
            return None
        if tool.name in self._config.allow or (self._config.mode == "auto" and tool.category == "files"):
            return Allow()
        flags = f"--allow {tool.name}{' or --mode auto' if tool.category == 'files' else ''}"
        return Ask(lifted_by=f"The user can pass {flags}, or a permission_callback in code.")
