"""Reloading at the turn boundary, and telling the model."""

from attrs import define

from minimal_agent import ConfigError, SessionView
from minimal_agent.agent import TurnStep
from minimal_agent.bus import Event
from minimal_agent.config import Current
from minimal_agent.session import Inbox
from minimal_agent_plugins._shared.log import log


@define
class Reloaded(Event):
    type = "settings.reloaded"
    changed: list[str]
    error: str | None = None


class Reload(TurnStep):
    def __init__(self, current: Current, session: SessionView, inbox: Inbox) -> None:
        self._current = current
        self._session = session
        self._inbox = inbox
        self._seen = len(current.changes)
        self._error: str | None = None

    async def before_run(self) -> None:
        if self._session.agent_id:
            return  # a sub-agent starts in the middle of a turn
        try:
            await self._current.reload()
            self._error = None
        except ConfigError as error:
            if self._error != str(error):
                self._error = str(error)
                log.warning("Nothing was reloaded. %s", error)
                self._session.events.emit(Reloaded([], self._error))
        # Another session's turn, or /reload, may have been the one that read them.
        changes, self._seen = dict.fromkeys(self._current.changes[self._seen :]), len(self._current.changes)
        if changes:
            self._session.events.emit(Reloaded(list(dict.fromkeys(each.name for each in changes))))
        for note in dict.fromkeys(each.note(self._current.get(each)) for each in changes if each.note):
            self._inbox.note(note)
