"""The limit on turns that hooks start."""

from attrs import define

from minimal_agent import SessionView
from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.llm import LimitReached
from minimal_agent.session import Inbox
from minimal_agent_plugins.budget.api import OnLimit

from .config import HooksConfig
from .state import HookTurns


def started_by(inbox: Inbox) -> str:
    """The origin of the message that woke the turn, whatever notes came with it."""
    return next((item.origin for item in inbox.current if item.wake), "user")


@define(eq=False)
class Valve(TurnStep):
    _config: HooksConfig
    _turns: HookTurns
    _inbox: Inbox
    _session: SessionView
    _on_limit: OnLimit | None = None

    async def before_run(self) -> None:
        if self._session.agent_id:
            return
        turns, waker = self._turns, next((item for item in self._inbox.current if item.wake), None)
        if waker is None or waker.origin == "user":
            self._human()
        elif waker.origin == "hook" and waker.id != turns.last and not waker.about.get("paced"):
            if turns.shut or turns.count >= self._config.max_turns * (1 + turns.extensions):
                await self._at_limit()
            turns.record(op="turn", id=waker.id)

    async def after_run(self, outcome: RunOutcome) -> None:
        if any(item.origin == "user" for item in self._inbox.current):  # a person joined the turn
            self._human()

    def _human(self) -> None:
        if self._turns.count:
            self._turns.record(op="human")

    async def _at_limit(self) -> None:
        turns = self._turns
        limit = LimitReached(
            f"Stopped after {turns.count} turns that hooks started since a person last wrote "
            f"(hooks.max_turns = {self._config.max_turns}).",
            key="hooks.max_turns",
        )
        if not turns.shut:
            if self._on_limit and await self._on_limit.extends(limit, granted=turns.extensions):
                return turns.record(op="extend")
            turns.record(op="shut")
        for item in self._inbox.waiting:
            if item.wake and item.origin == "hook" and "hook" in item.about and not item.about.get("paced"):
                await self._inbox.cancel(item.id)
        raise limit
