"""The one decision that every limit shares."""

from minimal_agent.llm import LimitReached
from minimal_agent.session import Question, Questions, SessionView
from minimal_agent_plugins._shared.terms import TurnTerms

from .config import STRICTEST_FIRST, BudgetConfig

QUESTION = " Allow as much again?"


class OnLimit:
    """Decides, by `budget.on_limit`, whether a run goes on past a limit. An owner's run never does."""

    def __init__(
        self, config: BudgetConfig, questions: Questions, terms: TurnTerms, session: SessionView
    ) -> None:
        self._session = session
        self._policy = config.on_limit
        self._questions = questions
        self._terms = terms

    async def extends(
        self, limit: LimitReached, *, granted: int = 0, money: bool = False, value: float | None = None
    ) -> bool:
        """Whether to allow as much again. The caller counts the extensions `granted` so far.

        Give the limit's `value`, so that an answer which outlasts a restart is not taken for another.
        """
        if self._session.owner:
            return False
        policy = self._policy
        if (kept := self._terms.kept("budget")) is not None:
            policy = min(policy, kept.get("on_limit", "ask"), key=STRICTEST_FIRST.index)
        if policy != "ask":
            return policy == "extend" and not granted and not money
        key = f"{limit.key} {granted}" + ("" if value is None else f" of {value}")
        question = Question(f"{limit}{QUESTION}", ("yes", "no"), "limit", key=key)
        return (await self._questions.ask(question)).text == "yes"
