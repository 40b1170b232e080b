"""A session's end of the triggers, in whichever process runs it. A signal may come twice."""

from collections.abc import Mapping
from typing import Any

from minimal_agent import ConfigError
from minimal_agent.config import Current
from minimal_agent.session import Inbox, InboxFullError, State
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.hooks.api import Events, HookEvent
from minimal_agent_plugins.server.live.api import LiveStep

from .config import PLAN

CRON, WEBHOOK, FILES = "triggers.cron", "triggers.webhook", "triggers.files"
SAME_DELETION_SECONDS = 60


class Received(State):
    name = "triggers.heard"
    rewinds = False

    def reset(self) -> None:
        self.ids: set[str] = set()
        self.deleted: dict[str, float] = {}
        """When each file was seen to go, unless it came back."""

    def apply(self, data: Mapping[str, Any]) -> None:
        self.ids.update(data["ids"])
        self.deleted.update(data.get("deleted", {}))
        for path in data.get("back", ()):
            self.deleted.pop(path, None)


class TriggerStep(LiveStep):
    """Turns signals into events. Each id is recorded last, so that a torn write can only repeat one."""

    def __init__(self, received: Received, events: Events, inbox: Inbox, current: Current) -> None:
        self._received = received
        self._events = events
        self._inbox = inbox
        self._current = current

    async def before_run(self) -> None:
        self._current.get(PLAN)  # a mistake shows in any command, not first on the server

    async def signalled(self, name: str, data: Mapping[str, Any]) -> None:
        if name == FILES:
            self._files(data)
        elif name in (CRON, WEBHOOK) and (id := data["id"]) not in self._received.ids:
            if name == CRON:
                await self._cron(data)
            else:
                fields, outside = data["fields"], ("id", "body")
                self._events.emit(HookEvent("webhook_received", fields, paced=True, id=id, outside=outside))
            self._received.record(ids=[id])

    async def _cron(self, data: Mapping[str, Any]) -> None:
        id, fields = data["id"], data["fields"]
        # A job that is slower than its schedule does not pile up.
        if data["message"] and not any("cron" in each.about for each in self._inbox.waiting):
            try:
                await self._inbox.post(
                    data["message"], origin="cron", id=f"cron-{id}", about={"cron": fields["name"]}
                )
            except (ConfigError, InboxFullError) as error:  # sending it again would not help
                log.warning("The cron job %s posted nothing: %s", fields["name"], error)
        self._events.emit(HookEvent("cron_fired", fields, "cron", id=id))

    def _files(self, data: Mapping[str, Any]) -> None:
        """Several processes may report one change. A deletion leaves nothing to know it by but its time."""
        received, at = self._received, data["at"]
        new = [
            (id, path, change)
            for id, path, change in data["changes"]
            if id not in received.ids
            and not (change == "deleted" and abs(at - received.deleted.get(path, 0)) < SAME_DELETION_SECONDS)
        ]
        if new:
            events = [
                HookEvent("file_changed", {"path": path, "change": how}, id=id) for id, path, how in new
            ]
            self._events.emit(*events)
            received.record(
                ids=[id for id, _, _ in new],
                deleted={path: at for _, path, change in new if change == "deleted"},
                back=[path for _, path, change in new if change != "deleted" and path in received.deleted],
            )
