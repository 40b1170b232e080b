"""One recorded conversation."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

from .._engine.context.context import Context
from .._engine.session.bus import Bus
from .._engine.session.history import History
from .._engine.session.inbox import Inbox
from .._engine.session.questions import Questions
from .._engine.session.root import RootScope
from .._engine.session.tasks import Tasks
from .._engine.session.view import SessionView
from .._storage.log import JOURNAL, MESSAGES, ReadAhead
from .._storage.meta import SessionMeta
from .._storage.store import Records
from .._values.loops import off_loop
from .._values.replies import Usage
from ..errors import SessionHaltedError

T = TypeVar("T")


class Session:
    """A recorded conversation, from `Agent.create_session` or `Agent.load_session`."""

    def __init__(self, scope: RootScope, context: Context) -> None:
        self.scope = scope
        self.context = context
        self.view: SessionView = scope.view
        """The session as its tools see it."""
        self.events: Bus = scope.bus
        self.questions: Questions = scope.questions
        self.inbox: Inbox = scope.inbox
        self.history: History = scope.history
        self.tasks: Tasks = scope.tasks
        self.records: Records = scope.writer.records
        """Its stored files, to read."""

    @property
    def session_id(self) -> str:
        """What to load it by."""
        return self.meta.session_id

    @property
    def owner(self) -> str | None:
        """Whose it is. None is the shared space."""
        return self.meta.owner

    @property
    def session_dir(self) -> Path:
        """Its folder."""
        return self.records.directory

    @property
    def meta(self) -> SessionMeta:
        """What a list of sessions shows of it."""
        return self.scope.meta

    @property
    def model(self) -> str:
        """The model that it is recorded under."""
        return self.meta.model

    @property
    def backend(self) -> str:
        """That model's backend."""
        return self.meta.backend

    @property
    def created_at(self) -> datetime:
        """When it was made."""
        return self.meta.created_at

    @property
    def updated_at(self) -> datetime:
        """When its last run ended."""
        return self.meta.updated_at

    @property
    def workspace_root(self) -> str | None:
        """The folder that it works in."""
        return self.meta.workspace_root

    @property
    def usage(self) -> Usage | None:
        """Of every run and sub-agent so far."""
        return self.scope.usage or self.meta.usage

    @property
    def running(self) -> bool:
        """Whether a run has it, in this process."""
        return self.scope.run is not None

    @property
    def halted(self) -> SessionHaltedError | None:
        """Why nothing more can be written, if that is so."""
        return self.scope.writer.halted

    def held(self) -> AbstractAsyncContextManager[None]:
        """Keep other processes out, with all state up to date. What is recorded is on disk at its end."""
        return self.scope.held()

    async def flush(self, *, durable: bool = False) -> None:
        """Wait until all that is recorded has been written and, with `durable`, synced."""
        await self.scope.flush(durable=durable)

    @property
    def offsets(self) -> dict[str, int]:
        """How many bytes of the transcript and the journal this handle has taken in."""
        return dict(self.scope.log.offsets)

    async def read_ahead(self, sizes: Mapping[str, int] | None = None) -> ReadAhead:
        """Read what another process has written since, up to these `offsets` of its own."""
        offsets = self.offsets

        def read(name: str) -> bytes:
            wanted = None if sizes is None else sizes.get(name, 0) - offsets[name]
            return self.records.read(name, offsets[name])[:wanted] if wanted is None or wanted > 0 else b""

        # The journal first, as the log reads them.
        return ReadAhead(offsets, await off_loop(lambda: {name: read(name) for name in (JOURNAL, MESSAGES)}))

    def follow(self, ahead: ReadAhead) -> None:
        """Take in what `read_ahead` gave, with no lease. After any other catching up, it does nothing."""
        scope = self.scope
        with scope.writer.unheld() as free:
            if free and ahead and ahead.offsets == scope.log.offsets:
                scope.log.catch_up(ahead)
                scope.recorder.forget()

    def suspend(self) -> None:
        """Stop the run, if there is one, so that it can be taken up again."""
        if self.scope.run:
            self.scope.run.interrupt("interrupted")

    def adopt(self, **fields: str | None) -> None:
        """Change these fields of `meta`, on the record. It blocks, and raises if the session is busy."""
        with self.scope.writer.held_now():
            self.scope.adopt(**fields)

    async def provide(self, kind: type[T]) -> T | None:
        """The session's instance of a service, if the kernel or a selected plugin has it."""
        return await self.view.provide(kind)

    async def aclose(self) -> None:
        """Stop its run and its background work. A later run opens it again."""
        await self.scope.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
