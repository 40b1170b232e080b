"""The grants that one session has, or has relied on."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from minimal_agent.agent import TurnStep
from minimal_agent.session import Inbox, State

from .grants import Grants, standing_grants


class SessionGrants(State):
    """Each grant's tool, by the grant's id."""

    name = "permissions.grant"
    rewinds = False

    def reset(self) -> None:
        self.own: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
        """By session, since a fork copies the records and must not get the consent with them."""
        self.wording: dict[str, str] = {}
        """What each of those covers, as far as the context lets it be stored."""
        self.relied_on: dict[str, str] = {}
        """The saved ones that it has used."""

    def apply(self, data: Mapping[str, Any]) -> None:
        grants = self.own[data["session"]] if data["kind"] == "session" else self.relied_on
        if data.get("covers"):
            self.wording[data["id"]] = data["covers"]
        if data["holds"]:
            grants[data["id"]] = data["tool"]
        else:
            grants.pop(data["id"], None)

    def note(
        self,
        kind: Literal["session", "saved"],
        grant_id: str,
        tool: str,
        *,
        session: str | None = None,
        holds: bool = True,
        covers: str = "",
    ) -> None:
        self.record(kind=kind, id=grant_id, tool=tool, session=session, holds=holds, covers=covers)


class Revocations(TurnStep):
    """Tells the model when a saved grant that it relied on is gone."""

    def __init__(self, saved: Grants, used: SessionGrants, inbox: Inbox) -> None:
        self._saved = saved
        self._used = used
        self._inbox = inbox

    async def before_run(self) -> None:
        if self._used.relied_on:
            standing = await standing_grants(self._saved, list(self._used.relied_on))
            for grant_id, tool in list(self._used.relied_on.items()):
                if grant_id not in standing:
                    self._used.note("saved", grant_id, tool, holds=False)
                    self._inbox.note(revoked(tool))


def revoked(tool: str) -> str:
    return f"The user revoked a permission for {tool}. Such calls ask again."
