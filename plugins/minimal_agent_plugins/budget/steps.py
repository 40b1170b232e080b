"""What the loop waits for."""

from typing import Literal

from minimal_agent.agent import AgentSpec, RunOutcome, TurnStep
from minimal_agent.llm import LimitReached
from minimal_agent.session import Inbox

from .on_limit import OnLimit
from .tally import SAVE_SECONDS, Tally


class TurnLimit(TurnStep):
    def __init__(self, on_limit: OnLimit, inbox: Inbox, agent: AgentSpec) -> None:
        self._on_limit = on_limit
        self._inbox = inbox
        self._max_turns = agent.max_turns
        self._granted = 0

    async def before_run(self) -> None:
        self._granted = max(0, self._inbox.replies - 1) // self._max_turns  # before a restart

    async def at_limit(self, limit: LimitReached) -> Literal["extend", "wrap_up"] | None:
        if await self._on_limit.extends(limit, granted=self._granted):
            self._granted += 1
            return "extend"
        # A person is owed last words. A program gets the status.
        return "wrap_up" if self._inbox.current else None


class SaveSpend(TurnStep):
    def __init__(self, tally: Tally) -> None:
        self._tally = tally

    async def after_run(self, outcome: RunOutcome) -> None:
        await self._tally.flush(SAVE_SECONDS)
