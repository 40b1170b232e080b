"""The one decision that every limit shares."""

from minimal_agent.llm import LimitReached
from minimal_agent.session import Question, Questions

from .config import BudgetConfig


class OnLimit:
    def __init__(self, config: BudgetConfig, questions: Questions) -> None:
        self._policy = config.on_limit
        self._questions = questions

    async def extends(self, limit: LimitReached, *, granted: int = 0, money: bool = False) -> bool:
        """Whether to allow as much again. The caller counts the extensions `granted` so far."""
        if self._policy == "ask":
            question = Question(
                f"{limit} Allow as much again?", ("yes", "no"), "limit", key=f"{limit.key} {granted}"
            )
            return (await self._questions.ask(question)).text == "yes"
        return self._policy == "extend" and not granted and not money
