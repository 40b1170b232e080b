"""The way from a trigger to an open session's events."""

from weakref import WeakKeyDictionary

from minimal_agent import LiveSession
from minimal_agent.agent import TurnStep
from minimal_agent.config import Current

from ..hooks.api import Events
from .config import PLAN


class Audience:
    lifetime = "process"

    def __init__(self) -> None:
        self.events: WeakKeyDictionary[LiveSession, Events] = WeakKeyDictionary()


class Joining(TurnStep):
    def __init__(self, audience: Audience, events: Events, current: Current) -> None:
        self._audience = audience
        self._events = events
        self._current = current

    async def hosted(self, live: LiveSession) -> None:
        self._audience.events[live] = self._events

    async def before_run(self) -> None:
        self._current.get(PLAN)  # a mistake shows in any command, not first on the server
