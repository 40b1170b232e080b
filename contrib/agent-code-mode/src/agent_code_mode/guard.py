"""Keeps a call that was cut short from being repeated unasked."""

from contextvars import ContextVar

from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.tools import Ask, GuardedCall, ToolGuard

from .journal import Journal

notes: ContextVar[dict[str | None, str] | None] = ContextVar("notes", default=None)
"""Within a script: what the dispatcher puts before each call's result, such as an approver's comment."""
_IN_DOUBT = Ask("A script's call of this tool has an unknown outcome, so this one may do the same twice.")


class ScriptGuard(ToolGuard):
    knows_origins = True

    async def check(self, call: GuardedCall) -> Ask | None:
        unfinished = call.ctx.session.state(Journal).unfinished
        others = [tool for id, tool in unfinished.items() if id != call.ctx.tool_call_id]
        return _IN_DOUBT if call.tool.name in others else None

    async def reshape(self, call: GuardedCall, result: str) -> str:
        if (known := notes.get()) is not None:
            known[call.ctx.tool_call_id] = call.note
        return result


class EndDoubts(TurnStep):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def after_run(self, outcome: RunOutcome) -> None:
        if outcome.status == "completed" and self._journal.unfinished:
            self._journal.record(settled=True)
