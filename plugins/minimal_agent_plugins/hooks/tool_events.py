"""The events before and after a tool call."""

import os
from pathlib import Path
from typing import Any

from minimal_agent.plugins import off_loop
from minimal_agent.tools import Deny, GuardedCall, ToolGuard

from .api import HookEvent, redacted
from .reactor import Reactor


class ToolEvents(ToolGuard):
    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor

    async def check(self, call: GuardedCall) -> Deny | None:
        if not self._reactor.wants("before_tool"):
            return None
        reason = await self._reactor.fire(HookEvent("before_tool", await _describe(call)))
        return Deny(reason) if reason else None

    async def reshape(self, call: GuardedCall, result: str) -> str:
        if self._reactor.wants("after_tool"):
            fields, session = await _describe(call), call.ctx.session
            said = {"args": fields["args"], "result": result}
            # The context has not seen the result yet.
            for view in (session, session.root) if session.agent_id else (session,):
                said = redacted(said, view)
            await self._reactor.fire(HookEvent("after_tool", fields | said))
        return result


async def _describe(call: GuardedCall) -> dict[str, Any]:
    accesses = call.tool.accesses(call.args, call.ctx)
    file = next((each for each in accesses if each.kind in ("read", "search", "write")), None)
    workspace = call.ctx.session.workspace_root or (file and file.root) or Path()
    path = await off_loop(_resolved, (file.root or workspace) / file.target, workspace) if file else None
    return {"tool": call.tool.name, "args": call.args.model_dump(mode="json", by_alias=True), "path": path}


def _resolved(path: Path, workspace: Path) -> str:
    """One spelling for each file, so that a link or a `..` gets past no glob."""
    real, root = Path(os.path.realpath(path)), os.path.realpath(workspace)
    return (real.relative_to(root) if real.is_relative_to(root) else real).as_posix()
