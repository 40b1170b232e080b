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
MAX_TEXT_BYTES = 128 << 20
"""Of all owners' text that is kept between searches. What does not fit is read for each search."""
Place = tuple[bool, float, str]
_catalogs: "WeakSet[Catalog]" = WeakSet()


class Labels(BaseModel, frozen=True):
    name: str = ""
    pinned: bool = False


_NO_LABELS = Labels()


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
    def first_words(self) -> str:
        """It keeps no text, since only a search counts what is kept."""
        contents = self.read or Contents(self.manager.records(self.meta.session_id))
        return next(iter(contents.lines), "")[:80]

    @property
    def cost(self) -> float | None:
        return self.meta.usage.cost_usd if self.meta.usage else None

    def row(self) -> dict[str, Any]:
        meta = self.meta
        return {
            "session_id": meta.session_id,
            "title": self.labels.name or meta.title or self.first_words,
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
            searching = filters.words or filters.tool or filters.errors
            room = MAX_TEXT_BYTES - sum(each._text_bytes() for each in list(_catalogs)) if searching else 0
            for place in self._order[bisect_right(self._order, after) if after else 0 :]:
                session_id = place[-1]
                had_text = self._entries[session_id].read is not None
                row = self._matching_row(session_id, filters)
                # The first that are read stay. Dropping the oldest would drop each just before its next use.
                if not had_text and (entry := self._entries.get(session_id)) and entry.read:
                    if entry.read.size <= room:
                        room -= entry.read.size
                    else:
                        entry.read = None
                if row and len(rows) == limit:
                    return rows, after
                if row:
                    rows.append(row)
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

    def _matching_row(self, session_id: str, filters: Filters) -> dict[str, Any] | None:
        if not filters.admit(self._entries[session_id]):
            return None
        entry = self._read(session_id)
        if entry is None or not filters.admit(entry):
            return None
        return entry.row() | {"snippet": entry.contents.snippet(filters.words) if filters.words else None}

    def _text_bytes(self) -> int:
        kept = [entry.read for entry in list(self._entries.values())]
        return sum(each.size for each in kept if each)

    def _sweep(self) -> None:
        """Ask the stores what has changed, which reads no session."""
        revisions: dict[str, Hashable] = {}
        for manager in self._host.managers():
            store, base_dir = manager.store, manager.base_dir
            ids = store.owned(base_dir, self.owner) if self.owner else store.ids(base_dir)
            revisions |= store.revisions(base_dir, list(ids), ("session.json", LABELS))
        if self._swept is None:
            self._read_all()
        else:
            for session_id in revisions.keys() | self._entries.keys():
                if session_id not in revisions or revisions[session_id] != self._revisions.get(session_id):
                    self._read(session_id)
        self._revisions, self._swept = revisions, time.monotonic()

    def _read_all(self) -> None:
        """In bulk, which a store does much faster than one by one."""
        self._entries, self._order = {}, None
        for manager in self._host.managers():
            labels = {} if self.owner else manager.store.documents(manager.base_dir, LABELS)
            for meta in manager.iter_sessions(owner=self.owner):
                with suppress(PermissionError):
                    if entry := self._entry(manager, meta, labels.get(meta.session_id)):
                        self._entries.setdefault(meta.session_id, entry)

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
                if entry := self._entry(manager, manager.read_meta(session_id, owner=self.owner)):
                    return entry
        return None

    def _entry(self, manager: SessionManager, meta: SessionMeta, labels: bytes | None = None) -> Entry | None:
        """None if it is not for this list. `labels` is that document, if it has been read."""
        agent = None if meta.asked_by else self._host.agent_of(manager, meta)
        if agent is None:
            return None
        if labels is None:
            labels = manager.records(meta.session_id).read(LABELS)
        return Entry(manager, agent, meta, _parse_labels(labels))


def _parse_labels(document: bytes) -> Labels:
    try:
        return Labels.model_validate_json(document) if document else _NO_LABELS
    except ValidationError:
        return _NO_LABELS  # a damaged name must not hide its session


async def forget_catalogs(request: ForgetRequest) -> dict[str, int]:
    for catalog in list(_catalogs):
        if catalog.owner == request.owner:
            await off_loop(catalog.clear)
    return {}
