"""A model that keeps making the same call, and keeps getting the same result, is nudged and then stopped."""

import re
from collections import defaultdict
from collections.abc import Mapping

from minimal_agent import Message, Role, SessionView
from minimal_agent.agent import TurnStep
from minimal_agent.llm import LimitReached, ModelRequest, Usage
from minimal_agent.tools import AnyTool
from minimal_agent_plugins._shared.tools.failures import FAILURES

from .config import BudgetConfig
from .on_limit import QUESTION, OnLimit

NUDGE = (
    "\n\n[You have made this same call several times, with this same result. "
    "Try something else, or say what is in the way. If you go on repeating it, the run will be stopped.]"
)
_FAILED_COMMAND = re.compile(r"^\[exit status [1-9]", re.MULTILINE)


class Repeats(TurnStep):
    """The counts start again at any result that is new to the run, so progress of any kind goes on."""

    def __init__(self, config: BudgetConfig, session: SessionView, on_limit: OnLimit) -> None:
        self._config = config
        self._session = session
        self._transcript = session.transcript
        self._on_limit = on_limit
        self._calls: dict[str | None, tuple[str, object]] = {}
        """The name and arguments of each call of the latest reply, by id."""
        self._seen: set[int] = set()
        self._counts: defaultdict[int, int] = defaultdict(int)
        self._counted: set[int] = set()
        """Of the latest reply, in which equal calls count once."""
        self._limit: LimitReached | None = None
        self._refused: LimitReached | None = None
        self._granted = 0

    async def before_run(self) -> None:
        self._seen.clear()
        self._counts.clear()
        self._limit, self._granted = None, 0
        self._refused = self._refused_meanwhile() if self._session.resumed else None

    def _refused_meanwhile(self) -> LimitReached | None:
        """A "no" to a question from another process, whose counts are gone."""
        questions = self._session.questions
        for each in questions.fresh_answers:
            key = (each.key or "").partition(" ")[0]
            is_ours = key.endswith("_repeats") and each.agent_id == self._session.agent_id
            if is_ours and questions.kept_answer(each.id) != "yes":
                return LimitReached(each.text.removesuffix(QUESTION), key=key)
        return None

    async def after_call(self, usage: Usage | None) -> None:
        calls = self._transcript[-1].tool_calls or ()
        self._calls = {call.id: (call.name, _comparable(call.arguments)) for call in calls}
        self._counted.clear()

    def keep_result(self, tool: AnyTool | None, result: Message) -> Message:
        call = self._calls.get(result.tool_call_id)
        if call is None or not isinstance(result.content, str):
            return result
        text = result.content.removesuffix(NUDGE)  # a replay gives the result as it was stored
        outcome = hash((call, text))
        if outcome not in self._seen:
            self._seen.add(outcome)
            self._counts.clear()
            self._limit = None
        if outcome not in self._counted:
            self._counted.add(outcome)
            self._counts[outcome] += 1
        count = self._counts[outcome]
        if count < 2:
            return result
        failed = text.startswith(FAILURES) or _FAILED_COMMAND.search(text)
        key = "max_failing_repeats" if failed else "max_unchanged_repeats"
        allowed: int = getattr(self._config, key)
        if count >= allowed:
            self._limit = LimitReached(
                f"Stopped because {call[0]} was called {count} times with the same arguments and the "
                f"same result (budget.{key} = {allowed}).",
                key=f"budget.{key}",
            )
        if count * 2 < allowed:
            return result
        return result.model_copy(update={"content": text + NUDGE})

    async def before_call(self, request: ModelRequest) -> LimitReached | None:
        if self._refused:
            return self._refused
        limit, self._limit = self._limit, None
        if limit is None:
            return None
        if self._transcript[-1].role is Role.USER and isinstance(self._transcript[-1].content, str):
            return None  # the person has just said something, which the model should get to act on
        if await self._on_limit.extends(limit, granted=self._granted):
            self._granted += 1
            self._counts.clear()
            return None
        return limit


def _comparable(arguments: Mapping[str, object]) -> object:
    """A text stays as it is, since it may be a whole file."""
    return frozenset(
        (name, type(value), value if isinstance(value, str) else repr(value))
        for name, value in arguments.items()
    )
