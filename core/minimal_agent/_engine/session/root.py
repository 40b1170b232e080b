"""The scope at the top of a recorded session."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from weakref import WeakSet

from attrs import asdict

from ..._storage.log import ADOPTED, JOURNAL, MESSAGES
from ..._storage.meta import FORMAT, META, SessionMeta, read_meta
from ..._storage.recent import recent_sessions
from ..._storage.states import Runs, Spend
from ..._storage.store import Lease, Records
from ..._storage.writer import Kind, Writer
from ..._values.codec import dump
from ..._values.events import Event, SessionHalted
from ..._values.messages import Role
from ...errors import SessionBusyError, SessionHaltedError
from .bus import Consumer
from .children import close_dead_children
from .scope import RecordedScope

TITLE_LENGTH = 80
open_scopes: "WeakSet[RootScope]" = WeakSet()
"""This process's handles, so that forgetting an owner can stop them."""


class RootScope(RecordedScope):
    def __init__(self, records: Records, meta: SessionMeta, sinks: Iterable[Consumer] = ()) -> None:
        super().__init__(
            writer=Writer(records, meta.session_id),
            session_id=meta.session_id,
            workspace_root=Path(meta.workspace_root) if meta.workspace_root else None,
        )
        self.meta = meta
        self.manager: object = None
        """The `SessionManager` that opened it."""
        self.healed: list[str] = []
        self._stored = self._loaded = False
        self._opening: list[Event] = []
        self._adopting: dict[str, str | None] = {}
        self.bus.connect(sinks)
        self.writer.on_lease = self._catch_up
        self.writer.on_held = self._repair
        self.writer.on_halt = self._halted
        self.writer.on_audit_gap = lambda cause: self.log.record("audit.gap", {"cause": cause})
        open_scopes.add(self)

    def create(self) -> None:
        with self.writer.held_now():
            self.log.record("session", self.meta.model_dump(mode="json", exclude_none=True))
            self._save_meta()
        self._stored = True

    def load(self) -> None:
        self._stored = self._loaded = True
        records, log = self.writer.records, self.log
        recent = recent_sessions.take(records.directory)
        if recent and (ahead := recent.log.read_on(records)) is not None:
            log.take_over(recent.log)
            if ahead:
                log.catch_up(ahead)
            else:
                self.recorder.take_over(recent)
        else:
            log.catch_up(records)
        log.sync_at_next_barrier()

    def keep_for_next_open(self) -> None:
        """Leave what this handle has read, encoded and hashed to the process's next one.

        Only for a session that has been opened again once, since most never are.
        """
        with self.writer.unheld() as free:
            if free and self._loaded and self.writer.is_settled and not self.log.damage:
                recent_sessions.keep(self.writer.records.directory, self.recorder.hand_over())

    def opened(self, event: Event) -> None:
        """Record how this handle came to be. Consumers hear of it once they are wired."""
        self._opening.append(self.bus.record(event))

    def adopt(self, **fields: str | None) -> None:
        """Change these fields of `meta`, on the record. While another process has the session, that waits."""
        self._adopting |= {name: value for name, value in fields.items() if getattr(self.meta, name) != value}
        if root := fields.get("workspace_root"):
            self.workspace_root = Path(root)
        if self._adopting:
            with suppress(SessionBusyError), self.writer.held_now():
                self._record_adoption()

    def announce(self) -> None:
        while self._opening:
            self.bus.deliver(self._opening.pop(0))

    def save_totals(self) -> None:
        self.meta.updated_at = datetime.now(UTC)
        self._save_meta()

    def _save_meta(self) -> None:
        meta = self.meta
        meta.usage, meta.status, meta.format = self.usage, self.log.state(Runs).last_status, FORMAT
        meta.questions = [asdict(question) for question in self.questions.open]
        if meta.questions:
            meta.status = "waiting"
        if meta.title is None and (first := next((m for m in self.log.live if m.role is Role.USER), None)):
            start = first.text[: TITLE_LENGTH * 4]
            if isinstance(first.content, list):  # the text of attached files may follow
                start = start.strip().partition("\n")[0]
            meta.title = " ".join(start.split())[:TITLE_LENGTH]
        dates = {"created_at": meta.created_at.isoformat(), "updated_at": meta.updated_at.isoformat()}
        self.writer.write(Kind.DOCUMENT, META, dump(meta.model_dump() | dates))

    def _catch_up(self, lease: Lease) -> None:
        """Runs under a new lease, before anything is written."""
        if not self._stored:
            return
        records, log = self.writer.records, self.log
        self.meta = read_meta(records, self.meta.session_id)
        sizes = {stream: lease.mend(stream) for stream in (MESSAGES, JOURNAL)}
        if sizes != log.offsets:
            log.catch_up(records, sizes)
            self.recorder.forget()

    def _repair(self) -> None:
        """Closes what the last writer left open."""
        log, runs = self.log, self.log.state(Runs)
        self.inbox.reconcile()
        if self.meta.format < FORMAT:
            if self.meta.usage and not log.state(Spend).total:
                log.record(Spend.name, self.meta.usage.model_dump(exclude_none=True))
            self._save_meta()
        dead = runs.open
        if runs.sealed > len(log.lines):
            self.healed.append(f"{MESSAGES} lost its end, from line {len(log.lines) + 1}")
            log.record(Runs.name, {"status": "interrupted", "sealed": len(log.lines), "lost": runs.sealed})
            logging.getLogger("minimal_agent").warning("Session %s: %s.", self.session_id, self.healed[-1])
        if dead:
            self.healed.append(f"run {dead} was interrupted")
            self.recorder.run_closed(dead, "interrupted")
            close_dead_children(self.writer)
            self._save_meta()
        if self.inbox.current and runs.last_status != "interrupted":
            # The transcript is written first, so a run can leave messages and no opening record.
            log.record(Runs.name, {"status": "interrupted"})
        self._record_adoption()

    def _record_adoption(self) -> None:
        wanted, self._adopting = self._adopting, {}
        now = {name: value for name, value in wanted.items() if getattr(self.meta, name) != value}
        if not now:
            return
        was = {name: getattr(self.meta, name) for name in now}
        self.log.record(ADOPTED, {"was": was, "now": now})
        self.meta = self.meta.model_copy(update=now)
        self._save_meta()
        if was.get("workspace_root"):
            # The conversation is full of the old paths.
            self.inbox.note(f"The workspace is now {now['workspace_root']}. It was {was['workspace_root']}.")
        told = [name for name in now if was[name] and name != "owner"]
        changes = "; ".join(f"{name} is now {now[name]}, and was {was[name]}" for name in told)
        if changes:
            logging.getLogger("minimal_agent").warning("Session %s: %s.", self.session_id, changes)

    def _halted(self, error: SessionHaltedError) -> None:
        self.bus.emit(SessionHalted(str(error)))
