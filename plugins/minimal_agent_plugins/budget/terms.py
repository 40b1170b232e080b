"""The caps and the turn limit that a turn began under."""

from minimal_agent.agent import AgentSpec, TurnStep
from minimal_agent.config import AgentSettings, Current
from minimal_agent.llm import LimitReached, ModelRequest, Usage
from minimal_agent.session import Inbox, SessionView
from minimal_agent_plugins._shared.terms import TurnTerms

from .config import NOT_CAPS, BudgetConfig
from .on_limit import OnLimit

_DEFAULT_TURNS: int = AgentSettings.model_fields["max_turns"].default
_NOT_KEPT = set(NOT_CAPS - {"on_limit"})


class KeepLimits(TurnStep):
    """Records them, and enforces a kept turn limit that is below the agent's. `Caps` has the kept caps."""

    def __init__(
        self,
        config: BudgetConfig,
        current: Current,
        agent: AgentSpec,
        session: SessionView,
        inbox: Inbox,
        terms: TurnTerms,
        on_limit: OnLimit,
    ) -> None:
        self._config = config
        self._current = current
        self._agent = agent
        self._session = session
        self._inbox = inbox
        self._terms = terms
        self._on_limit = on_limit
        self._max_turns: int | None = None
        self._turns = self._granted = 0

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
