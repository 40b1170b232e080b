"""One node of a session's tree: an agent's conversation, and all that records it."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..._plugins.injection import resolved
from ..._storage.log import Log
from ..._storage.recorder import Recorder
from ..._storage.states import Spend
from ..._storage.writer import Writer
from ..._values.events import Event
from ..._values.loops import finish
from ..._values.provider import ModelRequest
from ..._values.replies import StreamChunk, Usage
from .blobs import Blobs
from .bus import Bus
from .history import History
from .inbox import Inbox
from .questions import Questions
from .tasks import Tasks
from .view import Driver, SessionView

if TYPE_CHECKING:
    from ..context.context import Context
    from ..context.sources import ContextSource, SourceText
    from ..loop.run import Run
    from ..spec import AgentSpec
    from .parts import SessionParts
    from .wiring import Wiring


class Tape(Protocol):
    """Answers in place of the world."""

    def source(self, key: str) -> "SourceText": ...

    def as_recorded(self, sources: "Sequence[ContextSource]") -> "Sequence[ContextSource]":
        """The sources, placed as they were when the record was made."""

    def answer(self, request: ModelRequest) -> StreamChunk:
        """The whole reply to a side call."""


class Scope:
    """A session, or one of its sub-agents. `SessionView.spawn` opens one for a sub-agent."""

    def __init__(
        self,
        *,
        writer: Writer | None = None,
        session_id: str | None = None,
        parent: "Scope | None" = None,
        agent_id: str | None = None,
        workspace_root: Path | None = None,
        parts: "SessionParts | None" = None,
    ) -> None:
        # Here, so that importing the package does not import the container's library.
        from ..._plugins.per_session import Instances
        from .parts import PARTS

        self.writer = writer
        self.session_id = session_id
        self.parent = parent
        self.above = parent
        """The scope that it answers to: its parent, or that of the run in whose tool it runs."""
        self.agent_id = agent_id
        self.workspace_root = workspace_root
        self.prefix: str = f"{parent.prefix}agents/{agent_id}/" if parent else ""
        parts = parts or (parent.parts if parent else PARTS)
        given: dict[object, object] = {
            parts.scope: self,
            parts.writer: writer,
            parts.prefix: self.prefix,
            parts.parent_recorder: parent.recorder if parent else None,
            parts.parent_bus: parent.bus if parent else None,
        }
        if parent:
            given |= {parts.tasks: parent.tasks, parts.blobs: parent.blobs}
        self.parts: SessionParts = parts
        self.instances = Instances(given)
        get = self.instances.get
        self.log: Log = get(parts.log)
        self.recorder: Recorder | None = get(parts.recorder)
        self.bus: Bus = get(parts.bus)
        self.view: SessionView = get(parts.view)
        self.inbox: Inbox = get(parts.inbox)
        self.questions: Questions = get(parts.questions)
        self.tasks: Tasks = get(parts.tasks)
        self.blobs: Blobs = get(parts.blobs)
        self.context: Context | None = None
        self.live: Driver | None = None
        self.exclusive = False
        """Whether a rewind has the session."""
        self.run: Run | None = None
        self.stragglers: list[Future[Any]] = parent.stragglers if parent else []
        """Cancelled tools whose threads have not ended."""
        self.gathered: dict[str, SourceText] = {}
        """What each context source last said."""
        self.tape: Tape | None = None
        """In a replay, it answers in place of sources and models."""
        self._wiring: Wiring | None = None
        self.handed: Wiring | None = None
        """The components of the agent that it was handed to, if it was."""
        self.handed_to: tuple[AgentSpec, ...] = ()
        """Kept alive, since a tool may have made one."""
        self._handed: dict[tuple[frozenset[AgentSpec], AgentSpec], Wiring] = {}
        self._between_turns: dict[tuple[int, int], asyncio.Future[Any]] = {}

    @property
    def directory(self) -> Path | None:
        return self.writer.records.directory / self.prefix if self.writer else None

    @property
    def usage(self) -> Usage | None:
        return self.log.state(Spend).total

    @property
    def history(self) -> History:
        return self.instances.get(self.parts.history)

    @cached_property
    def state_dir(self) -> Path:
        return self.parent.state_dir if self.parent else self.instances.get(self.parts.state_dir)

    def new_context(
        self,
        *,
        behavior_prompt: str | None = None,
        context_sources: "Sequence[ContextSource] | None" = None,
        workspace_root: Path | str | None = None,
        context_cls: "type[Context] | None" = None,
    ) -> "Context":
        """A context whose conversation is this scope's."""
        from ..context.context import Context

        return (context_cls or Context)(
            behavior_prompt=behavior_prompt,
            scope=self,
            context_sources=context_sources,
            workspace_root=workspace_root or self.workspace_root,
        )

    def lineage(self) -> Sequence["Scope"]:
        """This scope and those above it."""
        return (self, *self.above.lineage()) if self.above else (self,)

    def _questions_above(self) -> list[Questions]:
        return [scope.questions for scope in self.lineage() if scope is not self]

    def is_same_session(self, other: "Scope") -> bool:
        """Whether both write the same records."""
        if self.writer and other.writer:
            return self.writer.records.directory == other.writer.records.directory
        return self is other

    def bill(self, usage: Usage) -> None:
        """Add a call's usage to its totals, and to its run's."""
        if not (self.writer and self.writer.halted):
            self.log.record(Spend.name, usage.model_dump(exclude_none=True))
        if self.run:
            self.run.count(usage)

    @property
    def wiring(self) -> "Wiring":
        """With no agent, a tool still gets the `base` services."""
        return self.handed or self.first_wiring

    @property
    def first_wiring(self) -> "Wiring":
        """Of the agent that was asked, whoever it has handed over to."""
        if self._wiring is None:
            from ..._plugins.runtime import Runtime
            from .wiring import Wiring

            self._wiring = Wiring(self.parent.wiring.runtime if self.parent else Runtime.shared(), self)
        return self._wiring

    def wire(self, agent: "AgentSpec") -> "Wiring":
        """Its components under this agent. They are kept until another agent runs here."""
        from .wiring import Wiring

        if self.handed and self.handed.agent is agent:
            return self.handed
        parent = self.above.wiring if self.above else None
        old = self._wiring
        if old and old.agent is agent and old.parent is parent:
            return old
        if old:
            self.bus.disconnect(old.consumers)
            self.handed, self._handed = None, {}
        # An agent with no settings of its own works under its parent's: same sandbox, same caps.
        runtime = parent.runtime if parent and not agent.configured else agent.runtime
        self._wiring = Wiring(runtime, self, agent, parent, agent.runtime.plugins.names)
        return self._wiring

    def hand_to(self, agents: "Sequence[AgentSpec]") -> "Wiring":
        """Its components under the last of these agents, which works under all those before it."""
        from .handed import HandedWiring

        wiring = first = self.first_wiring
        earlier: frozenset[AgentSpec] = frozenset()
        for agent in agents:
            if (earlier, agent) not in self._handed:
                self._handed[earlier, agent] = HandedWiring(agent, first, wiring)
            wiring, earlier = self._handed[earlier, agent], earlier | {agent}
        self.handed = wiring if agents else None
        return wiring

    def steps_at(self, point: str) -> Sequence[Any]:
        """The methods of the agent's steps there. With no agent there are none."""
        return self.wiring.steps_at(point) if self._wiring and self._wiring.agent else []

    async def before_side_effect(self) -> None:
        """Await the steps of that name: once in a run, and once between two."""
        if self.run and self.run.started:
            await self.run.before_side_effect()
        elif self.parent:
            await self.parent.before_side_effect()
        elif self.wiring.agent:
            if (gap := (len(self.log.lines), len(self.log.live))) not in self._between_turns:
                steps = self.wiring.steps_at("before_side_effect")
                self._between_turns = {gap: asyncio.gather(*(resolved(step()) for step in steps))}
            await finish(self._between_turns[gap])

    def held(self) -> AbstractAsyncContextManager[None]:
        """As `SessionView.held`."""
        return self.log.held()

    async def flush(self, *, durable: bool = False) -> None:
        """As `SessionView.flush`."""
        scope: Scope | None = self
        while scope and not scope.writer:
            scope = scope.above
        if scope and scope.writer:
            await scope.writer.flush(durable=durable)

    def save_totals(self) -> None:
        """Called as a run ends."""

    async def aclose(self) -> None:
        """Stop what the session's components keep open. A later run opens it again."""
        if self.run:
            await self.run.stop("cancelled")
        if not self.parent:
            await self.tasks.aclose()
            await self.bus.aclose()
        if self._wiring:
            await self._wiring.aclose()

    def _stamp(self, event: Event) -> None:
        event.session_id, event.scope_id = self.session_id, self.agent_id
        if self.run:
            event.run_id, event.call_id = self.run.id, event.call_id or self.run.call_id


class NullScope(Scope):
    """Works like any other, and writes nothing."""


class RecordedScope(Scope):
    """One that writes its records."""

    writer: Writer
    recorder: Recorder
