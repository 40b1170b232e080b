"""Which models may be called. As a gate it also covers sub-agents, side calls and an `LLM` made in code."""

import asyncio
from collections.abc import Mapping
from functools import cache
from typing import Any

from minimal_agent import LLM
from minimal_agent.config import Config
from minimal_agent.llm import BudgetGate, LimitReached, PlannedCall
from minimal_agent.session import Question, Questions, State
from minimal_agent_plugins._shared.log import log

from .api import Ceiling
from .tables import LLMSettings


class ExpensiveModels(State):
    """Those that this session was warned of, or agreed to."""

    name = "models.dear"
    rewinds = False

    def reset(self) -> None:
        self.agreed: dict[str, bool] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self.agreed[data["model"]] = data["agreed"]

    def moved(self) -> None:
        """What another folder's person agreed to does not hold here."""
        self.reset()


class ModelGate(BudgetGate):
    def __init__(
        self, config: Config, questions: Questions, expensive: ExpensiveModels, ceiling: Ceiling
    ) -> None:
        self._config = config
        self._questions = questions
        self._expensive = expensive
        self._ceiling = ceiling
        self._passed: tuple[LLM, str | None] | None = None
        """The last model that passed, and the session's ceiling at the time."""
        self._one_question = asyncio.Lock()

    async def reserve(self, call: PlannedCall) -> None:
        own = self._ceiling.own
        if self._passed == (call.llm, own):
            return
        if problem := self._ceiling.refuses(call.llm):
            raise LimitReached(problem, key="llm.max_class")
        settings, price = self._config.table("llm", LLMSettings), call.facts.input_usd_per_mtok
        if price is not None and price > settings.high_cost_usd_per_mtok:
            text = (
                f"{call.llm.model} costs ${price:g} for a million input tokens, which is over "
                f"llm.high_cost_usd_per_mtok = {settings.high_cost_usd_per_mtok:g}."
            )
            model = f"{call.llm.backend}:{call.llm.model}"
            if call.can_ask:
                async with self._one_question:
                    await self._warn_or_ask(model, text, settings.block_high_cost)
            elif model not in self._expensive.agreed and not settings.block_high_cost:
                _warn_once(text)
            elif settings.block_high_cost and not self._expensive.agreed.get(model):
                raise _blocked(text)
        self._passed = call.llm, own

    async def _warn_or_ask(self, model: str, text: str, block: bool) -> None:
        if block and not self._expensive.agreed.get(model):
            answer = await self._questions.ask(Question(f"{text} Use it?", ("yes", "no"), "limit", key=text))
            if answer.text != "yes":
                raise _blocked(text)
            self._expensive.record(model=model, agreed=True)
        elif model not in self._expensive.agreed:
            log.warning("%s", text)
            self._expensive.record(model=model, agreed=False)


def _blocked(text: str) -> LimitReached:
    return LimitReached(f"{text} It is blocked by llm.block_high_cost.", key="llm.block_high_cost")


@cache
def _warn_once(text: str) -> None:
    """For calls that have no session to remember it."""
    log.warning("%s", text)
