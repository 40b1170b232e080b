"""One owner's sessions in order, kept in memory so that a page of them reads only that page. It blocks.

Nothing of it is on disk, and each row is read from the store again before it is shown.
"""

import time
from bisect import bisect_right
from collections.abc import Collection, Hashable
from contextlib import suppress
from threading import Lock
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from attrs import define, field
from pydantic import BaseModel, ValidationError

from minimal_agent import SessionManager
from minimal_agent.plugins import ForgetRequest, off_loop
from minimal_agent.session import InvalidSessionIdError, SessionFormatError, SessionMeta, SessionNotFoundError

from .contents import Contents, fold

if TYPE_CHECKING:
    from minimal_agent_plugins.server.live.api import Host

LABELS = "labels.json"
SWEEP_SECONDS = 10
"""How long another process's change may go unnoticed."""
Place = tuple[bool, float, str]
_catalogs: "WeakSet[Catalog]" = WeakSet()


class Labels(BaseModel):
    name: str = ""
    pinned: bool = False


@define
class Entry:
    manager: SessionManager
    agent: str
    meta: SessionMeta
    labels: Labels
    read: Contents | None = None

    @property
    def place(self) -> Place:
        return not self.labels.pinned, -self.meta.updated_at.timestamp(), self.meta.session_id

    @property
    def contents(self) -> Contents:
        self.read = self.read or Contents(self.manager.records(self.meta.session_id))
        return self.read

    @property
    def cost(self) -> float | None:
        return self.meta.usage.cost_usd if self.meta.usage else None

    def row(self) -> dict[str, Any]:
        meta = self.meta
        return {
            "session_id": meta.session_id,
            "title": self.labels.name or meta.title or next(iter(self.contents.lines), "")[:80],
            "pinned": self.labels.pinned,
            "agent": self.agent,
            "updated_at": meta.updated_at,
            "forked_from": meta.forked_from,
            "status": meta.status,
            "cost_usd": self.cost,
        }


@define
class Filters:
    words: list[str] = field(factory=list)
    errors: bool = False
    tool: str = ""
    min_cost: float = 0

    def admit(self, entry: Entry) -> bool:
        if (entry.cost or 0) < self.min_cost:
            return False
        if self.tool and self.tool not in entry.contents.tools:
            return False
        if self.errors and entry.meta.status != "error" and not entry.contents.has_error:
            return False
        if not self.words or self.words == [entry.meta.session_id.casefold()]:
            return True
        name = fold(entry.labels.name)
        return all(word in name or word in entry.contents.folded for word in self.words)


class Catalog:
    def __init__(self, host: "Host", owner: str | None) -> None:
        self.owner = owner
        self._host = host
        self._lock = Lock()
        self._entries: dict[str, Entry] = {}
        self._revisions: dict[str, Hashable] = {}
        self._order: list[Place] | None = None
        self._swept: float | None = None
        self._active: set[str] = set()
        _catalogs.add(self)

    def update(self, opened: Collection[str], busy: Collection[str]) -> None:
        """Read the sessions that may have changed. `busy` may have other owners' ids."""
        with self._lock:
            if self._swept is None or time.monotonic() - self._swept >= SWEEP_SECONDS:
                self._sweep()
            active = {*opened, *(each for each in busy if each in self._entries)}
            for session_id in active | self._active:
                if (entry := self._read(session_id)) and session_id in busy:
                    entry.read = None  # its messages grow before its metadata changes
            self._active = active

    def page(
        self, filters: Filters, after: Place | None, limit: int
    ) -> tuple[list[dict[str, Any]], Place | None]:
        """The rows, and the place to go on from if there are more."""
        with self._lock:
            if self._order is None:
                self._order = sorted(entry.place for entry in self._entries.values())
            rows: list[dict[str, Any]] = []
            for place in self._order[bisect_right(self._order, after) if after else 0 :]:
                session_id = place[-1]
                if not filters.admit(self._entries[session_id]):
                    continue
                entry = self._read(session_id)
                if entry is None or not filters.admit(entry):
                    continue
                if len(rows) == limit:
                    return rows, after
                snippet = entry.contents.snippet(filters.words) if filters.words else None
                rows.append(entry.row() | {"snippet": snippet})
                after = place
            return rows, None

    def row(self, session_id: str) -> dict[str, Any] | None:
        with self._lock:
            entry = self._entries.get(session_id)
            return entry.row() if entry else None

    def label(self, session_id: str, changes: dict[str, Any]) -> Labels:
        with self._lock:
            if (entry := self._read(session_id)) is None:
                raise SessionNotFoundError(f"There is no session {session_id!r} in the list.")
            labels = entry.labels.model_copy(update=changes)
            entry.manager.records(session_id).annotate(LABELS, labels.model_dump_json().encode())
            self._read(session_id)
            return labels

    def clear(self) -> None:
        with self._lock:
            self._entries, self._revisions, self._order, self._swept = {}, {}, None, None

    def _sweep(self) -> None:
        """Ask the stores what has changed, which reads no session."""
        revisions: dict[str, Hashable] = {}
        for manager in self._host.managers():
            store, base_dir = manager.store, manager.base_dir
            ids = store.owned(base_dir, self.owner) if self.owner else store.ids(base_dir)
            revisions |= store.revisions(base_dir, list(ids), ("session.json", LABELS))
        for session_id in revisions.keys() | self._entries.keys():
            if session_id not in revisions or revisions[session_id] != self._revisions.get(session_id):
                self._read(session_id)
        self._revisions, self._swept = revisions, time.monotonic()

    def _read(self, session_id: str) -> Entry | None:
        old, new = self._entries.pop(session_id, None), self._find(session_id)
        if new:
            self._entries[session_id] = new
            if old and old.meta == new.meta:
                new.read = old.read
        if (old and old.place) != (new and new.place):
            self._order = None
        return new

    def _find(self, session_id: str) -> Entry | None:
        for manager in self._host.managers():
            with suppress(SessionNotFoundError, InvalidSessionIdError, SessionFormatError, PermissionError):
                meta = manager.read_meta(session_id, owner=self.owner)
                agent = self._host.agent_of(manager, meta)
                if agent and not meta.asked_by:
                    return Entry(manager, agent, meta, _labels(manager, session_id))
        return None


def _labels(manager: SessionManager, session_id: str) -> Labels:
    try:
        return Labels.model_validate_json(manager.records(session_id).read(LABELS) or b"{}")
    except ValidationError:
        return Labels()  # a damaged name must not hide its session


async def forget_catalogs(request: ForgetRequest) -> dict[str, int]:
    for catalog in list(_catalogs):
        if catalog.owner == request.owner:
            await off_loop(catalog.clear)
    return {}
