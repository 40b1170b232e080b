"""Where sessions live."""

import logging
import re
import secrets
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from itertools import islice
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args
from weakref import WeakValueDictionary

from .._engine.context.context import Context
from .._engine.context.sources import ContextSource
from .._engine.loop.result import RunStatus
from .._engine.session.root import RootScope
from .._engine.session.view import SessionView
from .._storage.log import Log, Position
from .._storage.meta import DEFAULT_CONTEXT, FORMAT, META, SessionMeta, read_head, read_meta
from .._storage.owners import ANY_OWNER, AnyOwner, Owner, owner_name
from .._storage.recent import recent_sessions
from .._storage.store import Records, Store
from .._values.events import Event, SessionCreated, SessionLoaded
from .._values.messages import Message
from ..errors import (
    ConfigError,
    InvalidSessionIdError,
    MinimalAgentError,
    SessionBusyError,
    SessionConfigMismatchError,
    SessionFormatError,
    SessionNotFoundError,
    UnavailableError,
)
from .fork import fill_fork
from .session import Session

DEFAULT_DIR = Path(".minimal_agent/sessions")
ASKED = "asked"
"""A session's folder that names the sessions which its tools and guardrails made with `ask`."""
_log = logging.getLogger("minimal_agent")
_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
_STATUSES = (*get_args(RunStatus), "rewound")
_stores: "WeakValueDictionary[Path, Store]" = WeakValueDictionary()


class SessionManager:
    """Creates, lists, opens and deletes the sessions under one folder.

    With `owner` left out, its methods reach every session. With one, another owner's is not found.
    `owner=None` is the shared space.
    """

    def __init__(
        self,
        *,
        base_dir: Path | str = DEFAULT_DIR,
        extra_sinks: Iterable[Any] | None = None,
        store: Store | None = None,
    ) -> None:
        """`extra_sinks` hear every session: bus consumers, or objects with `handle(envelope)`. The
        store is by default the plugins'.
        """
        self.base_dir = Path(base_dir).expanduser().absolute()
        self._sinks = [sink if hasattr(sink, "consume") else _Handler(sink) for sink in extra_sinks or ()]
        self._store = store
        self._templates: deque[object] = deque(maxlen=4)
        """Of its agents' runtimes, so that the next request's agent finds them."""
        self.is_default = False
        """Whether an agent made it for want of one."""

    @classmethod
    def from_config(cls, workspace_root: Path | str | None = None) -> "SessionManager":
        """The sessions that the command line uses in a workspace."""
        from .._config.layers import Config
        from .._plugins.runtime import Runtime
        from .._plugins.selection import select_configured

        config = Config.load(workspace_root)
        store = Runtime.shared(select_configured(config), config).service(Store)  # type: ignore[type-abstract]
        return cls(base_dir=Path(workspace_root or ".") / DEFAULT_DIR, store=store)

    @classmethod
    def in_memory(
        cls, *, max_bytes: int | None = 256 << 20, extra_sinks: Iterable[Any] | None = None
    ) -> "SessionManager":
        """Sessions that touch no disk, and end with this object. An agent's spend is counted with them.

        Past `max_bytes` of records, the least recently used are dropped, with a warning. None is no limit.
        """
        from .._storage.memory import MemoryStore

        store = MemoryStore(max_bytes)
        return cls(base_dir=store.base_dir, extra_sinks=extra_sinks, store=store)

    @classmethod
    def store_at(cls, base_dir: Path) -> Store:
        """The store that this process last used for a folder of sessions, or else that of the settings."""
        return _stores.get(base_dir) or cls.from_config().store

    @property
    def store(self) -> Store:
        if self._store is None:
            from .._plugins.runtime import Runtime

            self._store = Runtime.shared().service(Store)  # type: ignore[type-abstract]
        return self._store

    def use(self, store: Store) -> None:
        """Take the store from an agent's plugins, unless there is one already."""
        self._store = self._store or store

    def records(self, session_id: str) -> Records:
        """A session's stored files."""
        if not _ID.fullmatch(session_id):
            raise InvalidSessionIdError(f"{session_id!r} is not a session id.")
        return self.store.open(self.base_dir, session_id)

    def list_sessions(
        self,
        *,
        owner: Owner | AnyOwner | None = ANY_OWNER,
        status: str | Collection[str] | None = None,
        limit: int | None = None,
    ) -> list[SessionMeta]:
        """The most recently used first. With `status`, only those that have it, or one of several."""
        if limit is not None and limit < 0:
            raise ConfigError(f"limit must be 0 or more, not {limit}.")
        return list(islice(self.iter_sessions(owner=owner, status=status), limit))

    def iter_sessions(
        self, *, owner: Owner | AnyOwner | None = ANY_OWNER, status: str | Collection[str] | None = None
    ) -> Iterator[SessionMeta]:
        """As `list_sessions`, for a caller that may stop early. The rest are only glanced at."""
        wanted = {status} if isinstance(status, str) else set(status or ())
        if unknown := wanted - set(_STATUSES):
            raise ConfigError(f"No session has the status {unknown.pop()!r}. Use {', '.join(_STATUSES)}.")
        name = None if owner is ANY_OWNER else owner_name(owner)
        ready = self.store.owned(self.base_dir, name) if name else self.store.documents(self.base_dir, META)
        found = []
        for session_id in ready if name else self.store.ids(self.base_dir):
            with _skipping_unreadable():
                raw = ready.get(session_id) or self.records(session_id).read(META)
                head = read_head(raw) or read_meta(self.records(session_id), session_id, raw, owner)
                if status is None or head.status in wanted:
                    found.append((head.updated_at.timestamp(), session_id, raw))
        for _, session_id, raw in sorted(found, key=itemgetter(0), reverse=True):
            meta = None
            with _skipping_unreadable():
                meta = read_meta(self.records(session_id), session_id, raw, owner)
            if meta and (status is None or meta.status in wanted):
                yield meta

    def read_meta(self, session_id: str, *, owner: Owner | AnyOwner | None = ANY_OWNER) -> SessionMeta:
        """A session's identity and totals, without opening it."""
        return read_meta(self.records(session_id), session_id, owner=owner)

    def read_messages(self, session_id: str, *, owner: Owner | AnyOwner | None = ANY_OWNER) -> list[Message]:
        """The messages of a session's live branch, without opening it."""
        self.read_meta(session_id, owner=owner)
        return Log.read(self.records(session_id)).live

    def open_session(self, session_id: str, *, owner: Owner | AnyOwner | None = ANY_OWNER) -> Session:
        """A stored session as it is, for work that needs no agent. Opening it writes nothing."""
        scope = self._open_scope(self.read_meta(session_id, owner=owner))
        return Session(scope, scope.new_context())

    def fork_session(self, source: SessionView, at: Position | None = None) -> str:
        """Copy one branch and the `state` folder into a new session, and return its id. It blocks."""
        if source.id is None or source.records_dir is None or source.parent:
            raise ConfigError("Only a recorded session can be forked.")
        entries = source.history.entries(at or source.history.position)
        now = datetime.now(UTC)
        fresh = {"created_at": now, "updated_at": now, "usage": None, "status": None, "asked_by": None}
        fork = self._create_scope(
            self.read_meta(source.id).model_copy(update=fresh | {"forked_from": source.id})
        )
        fill_fork(fork, self.records(source.id), entries)
        return fork.meta.session_id

    def delete_session(self, session_id: str, *, owner: Owner | AnyOwner | None = ANY_OWNER) -> None:
        """Remove all its records, and the sessions that its tools and guardrails made with `ask`.

        Raises `SessionBusyError` if it is in use.
        """
        with suppress(SessionFormatError):
            self.read_meta(session_id, owner=owner)
        records = self.records(session_id)
        asked = records.names(ASKED)
        self.store.delete(self.base_dir, session_id)
        recent_sessions.take(records.directory)
        for each in asked:
            with suppress(SessionNotFoundError, SessionBusyError, SessionFormatError):
                if self.read_meta(each).asked_by == session_id:
                    self.delete_session(each)

    def assign(self, session_id: str, owner: Owner | None) -> None:
        """Give a session to an owner, or with None to the shared space. It raises if the session is busy."""
        session, name = self.open_session(session_id), owner_name(owner)
        if name:
            self.store.index_owner(self.base_dir, session_id, name)
        former = session.owner
        session.adopt(owner=name)
        if former and former != name:
            self.store.unindex_owner(self.base_dir, session_id, former)

    def create_session(
        self,
        *,
        model: str,
        backend: str,
        behavior_prompt: str | None = None,
        context_sources: Sequence[ContextSource] | None = None,
        workspace_root: Path | str | None = None,
        context_cls: type[Context] = Context,
        agent: str | None = None,
        owner: Owner | None = None,
        asked_by: str | None = None,
        session_id: str | None = None,
    ) -> Session:
        """A new session with no agent. `Agent.create_session` fills in these arguments.

        A `session_id` that is taken raises `FileExistsError`.
        """
        now = datetime.now(UTC)
        meta = SessionMeta(
            session_id="",
            model=model,
            backend=str(backend),
            created_at=now,
            updated_at=now,
            context_cls=_class_path(context_cls),
            workspace_root=_resolved(workspace_root),
            format=FORMAT,
            agent=agent,
            owner=owner_name(owner),
            asked_by=asked_by,
        )
        scope = self._create_scope(meta, session_id)
        with scope.writer.held_now():
            if session_id:
                # Whoever gets the lease first makes it, also where a crash left it half made.
                if scope.writer.records.read(META):
                    raise FileExistsError(f"There is already a session {session_id}.")
                scope.log.catch_up(scope.writer.records)
            scope.create()
            scope.opened(SessionCreated())
        context = scope.new_context(
            behavior_prompt=behavior_prompt, context_sources=context_sources, context_cls=context_cls
        )
        return Session(scope, context)

    def _create_scope(self, meta: SessionMeta, session_id: str | None = None) -> RootScope:
        """Give `meta` that id, or else a free one. A free one for an owner cannot be guessed."""
        while True:
            random = secrets.token_hex(16 if meta.owner else 2)
            meta.session_id = session_id or f"{meta.created_at:%Y%m%d-%H%M%S}-{random}"
            records = self.records(meta.session_id)
            try:
                with suppress(FileExistsError) if session_id else nullcontext():
                    records = self.store.create(self.base_dir, meta.session_id)
                if meta.owner:
                    self.store.index_owner(self.base_dir, meta.session_id, meta.owner)
                return self._scope(records, meta)
            except FileExistsError:
                continue
            except (UnavailableError, SessionNotFoundError):
                raise
            except OSError as error:
                raise MinimalAgentError(
                    f"Cannot create a session in {self.base_dir}: {error.strerror}. Give the agent a "
                    "SessionManager with another base_dir, or SessionManager.in_memory()."
                ) from error

    def load_session(
        self,
        session_id: str,
        *,
        model: str,
        backend: str,
        behavior_prompt: str | None = None,
        context_sources: Sequence[ContextSource] | None = None,
        workspace_root: Path | str | None = None,
        context_cls: type[Context] = Context,
        adopt: bool = False,
        owner: Owner | AnyOwner | None = ANY_OWNER,
    ) -> Session:
        """With `adopt`, a model, workspace or context class that differs becomes the session's."""
        meta = self.read_meta(session_id, owner=owner)
        identity = {
            "model": (meta.model, model),
            "backend": (meta.backend, str(backend)),
            "workspace": (_resolved(meta.workspace_root), _resolved(workspace_root)),
            "context class": (meta.context_cls or DEFAULT_CONTEXT, _class_path(context_cls)),
        }
        differences = [
            f"{what} {old!r}, not {new!r}"
            for what, (old, new) in identity.items()
            if old and new and old != new
        ]
        if differences and not adopt:
            raise SessionConfigMismatchError(
                f"Session {session_id} was made with the {'; and the '.join(differences)}. "
                "Resume it with the same settings, or go on with these by load_session(id, adopt=True)."
            )
        scope = self._open_scope(meta)
        if adopt:
            scope.adopt(
                model=model,
                backend=str(backend),
                workspace_root=_resolved(workspace_root) or meta.workspace_root,
                context_cls=_class_path(context_cls),
            )
        with suppress(SessionBusyError), scope.writer.held_now():
            scope.opened(SessionLoaded(len(scope.log.live), [*scope.log.damage, *scope.healed]))
        context = scope.new_context(
            behavior_prompt=behavior_prompt,
            context_sources=context_sources,
            workspace_root=workspace_root,
            context_cls=context_cls,
        )
        return Session(scope, context)

    def _open_scope(self, meta: SessionMeta) -> RootScope:
        scope = self._scope(self.records(meta.session_id), meta)
        scope.load()
        for problem in scope.log.damage[:10]:
            _log.warning("Session %s: %s, and is skipped.", meta.session_id, problem)
        return scope

    def _scope(self, records: Records, meta: SessionMeta) -> RootScope:
        _stores[self.base_dir] = self.store
        scope = RootScope(records, meta, self._sinks)
        scope.manager = self
        return scope


class _Handler:
    events: tuple[type[Event], ...] = (Event,)

    def __init__(self, sink: Any) -> None:
        self._handle = sink.handle

    async def consume(self, event: Event) -> None:
        if event.recorded:
            self._handle(
                SimpleNamespace(v=1, ts=event.ts, run_id=event.run_id, call_id=event.call_id, event=event)
            )


@contextmanager
def _skipping_unreadable() -> Iterator[None]:
    """One session that cannot be read does not hide the others."""
    try:
        yield
    except SessionNotFoundError:
        pass
    except UnavailableError:
        raise
    except (SessionFormatError, OSError) as error:
        _log.warning("%s", error)


def _class_path(kind: type[Context]) -> str:
    return DEFAULT_CONTEXT if kind is Context else f"{kind.__module__}.{kind.__qualname__}"


def _resolved(path: Path | str | None) -> str | None:
    return str(Path(path).resolve()) if path else None
