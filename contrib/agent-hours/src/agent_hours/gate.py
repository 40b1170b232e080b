"""Refusing model calls outside the hours."""

from minimal_agent.config import Config
from minimal_agent.llm import BudgetGate, LimitReached, PlannedCall

from .api import Clock
from .config import schedules


class WorkingHours(BudgetGate):
    lifetime = "process"

    def __init__(self, config: Config, clock: Clock) -> None:
        self._schedules = schedules(config)
        self._clock = clock

    async def reserve(self, call: PlannedCall) -> None:
        now = self._clock.now()
        for schedule in self._schedules:
            if not schedule.allows(now):
                raise LimitReached(
                    f"It is {schedule.local(now):%a %H:%M %Z}, outside the working hours "
                    f"(hours.open: {'; '.join(schedule.open or ())}). Resume the session within them.",
                    key="hours.open",
                )
