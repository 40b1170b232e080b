"""The sessions of a chat, in which a person's unfinished turn waits until it is on screen."""

from collections.abc import Mapping
from contextlib import suppress

from minimal_agent import Agent, LiveSession, SessionBusyError
from minimal_agent_plugins._shared.terms import apply_flags
from minimal_agent_plugins.server.live.api import Host, SessionDriver

_WAITING = "chat"
_UNATTENDED = ("cron", "hook")


class ChatHost(Host):
    """A waiting session is still open, so that its deadlines and hooks go on. What they post queues."""

    def __init__(self, agents: Mapping[str, Agent], named: str | None, plugins_given: bool) -> None:
        super().__init__(agents)
        self._named = named
        self._plugins_given = plugins_given
        self._shown: set[str] = set()

    async def prepare(self, live: SessionDriver) -> None:
        if live.session_id == self._named:
            await apply_flags(live, plugins=self._plugins_given)
        if live.session_id not in self._shown and _needs_a_person(live):
            live.may_start = lambda: live.session_id in self._shown
            live.awaited.add(_WAITING)  # so that the next start finds it too

    def show(self, live: LiveSession) -> None:
        """The session is on screen, so its turn may go on."""
        self._shown.add(live.session_id)
        if _WAITING in live.awaited:
            live.awaited.remove(_WAITING)
            live.resume()

    async def left_unfinished(self) -> list[str]:
        """The ids of the sessions that wait, apart from those that another process is running."""
        ids = []
        for live in self.sessions:
            if _WAITING in live.awaited and live.session_id != self._named:
                with suppress(SessionBusyError):
                    async with live.session.held():
                        ids.append(live.session_id)
        return ids


def _needs_a_person(live: SessionDriver) -> bool:
    inbox = live.session.inbox
    started_by = next((item.origin for item in inbox.current if item.wake), None)
    if started_by and started_by not in _UNATTENDED:
        return True
    return any(item.wake and item.origin == "user" for item in inbox.waiting)
