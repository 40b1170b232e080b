"""Lets a script see what an approver did to its calls."""

from contextvars import ContextVar

from minimal_agent.tools import GuardedCall, ToolGuard

as_run: ContextVar[dict[str | None, GuardedCall] | None] = ContextVar("as_run", default=None)
"""Within a script: each call as it ran, by its id."""


class ScriptGuard(ToolGuard):
    async def reshape(self, call: GuardedCall, result: str) -> str:
        if (known := as_run.get()) is not None:
            known[call.ctx.tool_call_id] = call
        return result
