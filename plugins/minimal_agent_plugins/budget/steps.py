"""What the loop waits for: the turn limit, and saving the spend."""

from typing import Literal

from attrs import define, field

from minimal_agent.agent import AgentSpec, RunOutcome, TurnStep
from minimal_agent.config import AgentSettings, Current
from minimal_agent.llm import LimitReached, ModelRequest, Usage
from minimal_agent.session import Inbox, SessionView
from minimal_agent_plugins._shared.terms import TurnTerms

from .config import NOT_CAPS, BudgetConfig
from .on_limit import OnLimit
from .tally import SAVE_SECONDS, Tally

_DEFAULT_TURNS: int = AgentSettings.model_fields["max_turns"].default
_NOT_KEPT = set(NOT_CAPS - {"on_limit"})


@define(eq=False)
class KeepLimits(TurnStep):
    """Records the limits that a turn begins under, and enforces a kept turn limit that is below the agent's.

    `Caps` has the kept caps.
    """

    _config: BudgetConfig
    _current: Current
    _agent: AgentSpec
    _session: SessionView
    _inbox: Inbox
    _terms: TurnTerms
    _on_limit: OnLimit

    _max_turns: int | None = field(init=False, default=None)
    _turns: int = field(init=False, default=0)
    _granted: int = field(init=False, default=0)

    async def before_run(self) -> None:
        self._terms.begin("budget", self._config.model_dump(exclude_defaults=True, exclude=_NOT_KEPT))
        # A program's own `max_turns` is for one call of `run` or `ask`, so only the setting is kept of it.
        hosted = self._session.live is not None
        today = self._agent.max_turns if hosted else self._current.config.table("", AgentSettings).max_turns
        self._terms.begin("", {} if today == _DEFAULT_TURNS else {"max_turns": today})
        self._max_turns = None
        if (kept := self._terms.kept("")) is not None:
            max_turns = kept.get("max_turns", _DEFAULT_TURNS)
            if max_turns < today:
                self._max_turns, self._turns = max_turns, self._inbox.replies
                self._granted = max(0, self._turns - 1) // max_turns

    async def after_call(self, usage: Usage | None) -> None:
        self._turns += 1

    async def before_call(self, request: ModelRequest) -> LimitReached | None:
        if self._max_turns is None or self._turns < self._max_turns * (self._granted + 1):
            return None
        stopped = f"Stopped after {self._turns} turns (max_turns = {self._max_turns})."
        limit = LimitReached(f"{stopped} {self._terms.explain('--max-turns N')}", key="max_turns")
        if not await self._on_limit.extends(limit, granted=self._granted):
            return limit
        self._granted += 1
        return None


class TurnLimit(TurnStep):
    def __init__(self, on_limit: OnLimit, inbox: Inbox, agent: AgentSpec, session: SessionView) -> None:
        self._on_limit = on_limit
        self._session = session
        self._inbox = inbox
        self._max_turns = agent.max_turns
        self._granted = 0

    async def before_run(self) -> None:
        max_turns = self._session.max_turns or self._max_turns
        self._granted = max(0, self._inbox.replies - 1) // max_turns  # before a restart

    async def at_limit(self, limit: LimitReached) -> Literal["extend", "wrap_up"] | None:
        if await self._on_limit.extends(limit, granted=self._granted):
            self._granted += 1
            return "extend"
        # With a person attached, end with a summary reply. A program gets the status.
        return "wrap_up" if self._inbox.current else None


class SaveSpend(TurnStep):
    lifetime = "process"

    def __init__(self, tally: Tally) -> None:
        self._tally = tally

    async def after_run(self, outcome: RunOutcome) -> None:
        await self._tally.flush(SAVE_SECONDS)
