"""A session as its tools and sources see it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from ..._plugins.needs import Need
from ..._storage.log import Log
from ..._storage.meta import SessionMeta
from ..._storage.state import State
from ..._values.messages import Message, Role, ToolCall
from .bus import Bus

if TYPE_CHECKING:
    from ..tools.guards import ToolGuard
    from .history import History
    from .questions import Questions
    from .scope import Scope

T = TypeVar("T")
S = TypeVar("S", bound=State)


class Transcript(Sequence[Message]):
    """The conversation so far. It is read-only, and always current."""

    def __init__(self, log: Log) -> None:
        self._log = log

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        return self._log.live[index]

    def __len__(self) -> int:
        return len(self._log.live)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._log.live.copy())

    def tool_calls(self, name: str | None = None) -> list[ToolCall]:
        """The calls that the model has made: all, or those of one tool."""
        return [call for message in self for call in message.tool_calls or () if name in (None, call.name)]


class Driver(Protocol):
    """What a session's plugins see of the `LiveSession` that runs it."""

    relayed: bool
    """Whether it is opened anew for each turn, in any process. Then only the journal lasts between turns."""
    awaited: set[str]
    """Plugins' work that is under way in it. A host keeps it open meanwhile, also across a restart."""
    alarms: dict[str, float]
    """The `time.time()` at which a plugin next needs it to be open, by the plugin's name."""

    async def signal(self, name: str, data: Mapping[str, Any]) -> None:
        """Hand JSON values to the steps' `signalled`, in the process that runs the session, durably."""


class SessionView:
    """A session, or one of its sub-agents, as tools, sources and plugins see it."""

    def __init__(self, scope: "Scope", log: Log) -> None:
        self._scope = scope
        self.transcript = Transcript(log)

    @property
    def id(self) -> str | None:
        """None if nothing is recorded. A sub-agent has its session's id."""
        return self._scope.session_id

    @property
    def agent_id(self) -> str | None:
        """The sub-agent's id, or None in the session itself."""
        return self._scope.agent_id

    @property
    def owner(self) -> str | None:
        """Whose it is, or None in the shared space. A run that is not recorded has its caller's owner."""
        *_, top = self._scope.lineage()
        meta: SessionMeta | None = getattr(top, "meta", None)
        if meta:
            return meta.owner
        return top.run.callers[-1].scope.view.owner if top.run and top.run.callers else None

    @property
    def workspace_root(self) -> Path | None:
        """The folder that it works in."""
        return self._scope.workspace_root

    @property
    def state_dir(self) -> Path:
        """A folder for tools and sources, which the framework leaves alone."""
        return self._scope.state_dir

    @property
    def records_dir(self) -> Path | None:
        """The folder that holds all sessions' records, which tools must keep out of."""
        writer = self._scope.writer
        return writer.records.directory.parent if writer else None

    @property
    def collection(self) -> str | None:
        """What names its set of sessions, alike on every machine that shares them."""
        writer = self._scope.writer
        return writer.records.collection if writer else None

    @property
    def in_memory(self) -> bool:
        """Whether it is kept only in this process, so that nothing of it should go to disk."""
        writer = self._scope.writer
        return bool(writer and writer.records.in_memory)

    @property
    def origin(self) -> str:
        """Who started the running turn: "user", "cron", "hook" or, least trusted, "agent"."""
        return self._scope.run.origin if self._scope.run else "agent"

    @property
    def max_turns(self) -> int | None:
        """The turn limit of the run in progress, if there is one."""
        run = self._scope.run
        return (run.options.max_turns or run.spec.max_turns) if run else None

    @property
    def resumed(self) -> bool | None:
        """Whether the run goes on with an earlier run's turn, with no new message. None between runs."""
        run = self._scope.run
        return run.resumed if run and run.started else None

    @property
    def live(self) -> Driver | None:
        """The session as a front end drives it, if one does."""
        *_, top = self._scope.lineage()
        return top.live

    @property
    def root(self) -> "SessionView":
        """The session itself, as seen from a sub-agent."""
        *_, top = self._scope.lineage()
        return top.view

    @property
    def parent(self) -> "SessionView | None":
        """The one that spawned it, or None in the session itself."""
        return self._scope.parent.view if self._scope.parent else None

    @property
    def history(self) -> "History":
        """Its messages and records, on all branches."""
        return self._scope.history

    @property
    def questions(self) -> "Questions":
        """For asking whoever is attached."""
        return self._scope.questions

    @property
    def guards(self) -> "Sequence[ToolGuard]":
        """The guards that rule on its tool calls."""
        return self._scope.wiring.guards

    def state(self, kind: type[S]) -> S:
        """Its instance of a `State` whose constructor takes nothing."""
        return self._scope.log.state(kind)

    async def provide(self, kind: type[T]) -> T | None:
        """Its instance of a service, if the kernel or a selected plugin has it."""
        services = await self._scope.wiring.provide([Need("service", kind, optional=True)], kind)
        return services.get("service")

    async def flush(self, *, durable: bool = False) -> None:
        """Wait until all that is recorded has been written and, with `durable`, synced."""
        await self._scope.flush(durable=durable)

    def redact(self, text: str) -> str:
        """What the context's `add` would keep of a text. Use it before writing conversation text
        anywhere else.
        """
        if context := self._scope.context:
            # An override may look at only one of these.
            for role in (Role.USER, Role.TOOL):
                text = "\n".join(each.text for each in context._admit(Message(role=role, content=text)))
        return text

    def redact_json(self, value: Any) -> Any:
        """The same for each text within a JSON value."""
        if isinstance(value, dict):
            return {key: self.redact_json(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self.redact_json, value))
        return self.redact(value) if isinstance(value, str) else value

    @property
    def events(self) -> Bus:
        """Where its events are emitted and heard."""
        return self._scope.bus

    def held(self) -> AbstractAsyncContextManager[None]:
        """Keep other processes out, with all state up to date. What is recorded is on disk at its end."""
        return self._scope.held()

    async def before_side_effect(self) -> None:
        """Await it before changing files from outside a tool, so that a rewind can undo the change."""
        await self._scope.before_side_effect()

    def spawn(
        self, *, spawned_by: str, task: str, tool_call_id: str | None = None, key: str | None = None
    ) -> "AbstractContextManager[Scope]":
        """Open a child scope for a sub-agent. Leaving the block records how it ended.

        With a `key`, a call that is taken up again after a crash gets the same scope, as it was left.
        """
        from .children import spawn

        return spawn(self._scope, spawned_by, task, tool_call_id, key)
