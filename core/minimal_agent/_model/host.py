"""What the gateway needs of the run that a call is made in. The engine implements it."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._storage.recorder import Trail
from .._values.events import Event
from .._values.messages import Message
from .._values.projections import Projection
from .._values.provider import ModelRequest
from .._values.replies import StreamChunk, Usage
from .facts import ModelFacts

if TYPE_CHECKING:
    from .llm import LLM


class Payer(NamedTuple):
    """A run that a call counts towards, or an agent whose settings govern a call outside its runs."""

    gates: Sequence[Any]
    facts: Callable[["LLM"], Awaitable[ModelFacts]]
    agent: str
    run_id: str
    session_id: str | None = None
    agent_id: str | None = None
    owner: str | None = None
    is_run: bool = False
    can_ask: bool = False
    projections: Sequence[Projection] = ()
    """The protective ones, of an agent that is in no run."""


class Outgoing(NamedTuple):
    """A request that is about to be sent."""

    llm: "LLM"
    request: ModelRequest
    pieces: list[bytes]
    asked: ModelRequest
    """The request before a fallback or a gate changed it."""
    is_side_call: bool
    replaces: str | None
    """The id of the attempt before, if that one sent other bytes."""


class CallHost(Protocol):
    def payers(self) -> list[Payer]:
        """The runs whose tools led to this one, outermost first, and then the run itself."""

    def owns(self, llm: "LLM") -> bool:
        """Whether the agent of one of those runs was given this model."""

    def protective_projections(self) -> list[Projection]:
        """The run's own, and then those of the runs that it works for."""

    def replayed(self, request: ModelRequest) -> StreamChunk | None:
        """In a replay, the recorded reply to a side call."""

    def held(self) -> AbstractAsyncContextManager[None]:
        """Keeps the session open for writing."""

    async def record(self, call: Outgoing, trail: Trail) -> str:
        """Write a request down, and return the call's id."""

    def locate(self, reply: Message) -> int | str | None:
        """Where the audit finds a reply: its line, or else a blob."""

    def emit(self, event: Event) -> None: ...

    def bill(self, usage: Usage) -> None:
        """Add a call that the run made."""

    def charge(self, usage: Usage) -> None:
        """Add a call of the background work that the run started."""


class HasCallHost(Protocol):
    @property
    def call_host(self) -> CallHost: ...


running: ContextVar[HasCallHost | None] = ContextVar("minimal_agent_run", default=None)
"""The run that the current task works for. With `started_by` and `stand_in`, the only ambient state."""
started_by: ContextVar[HasCallHost | None] = ContextVar("minimal_agent_started_by", default=None)
"""In a session's background work, which is no part of any run: the run that pays for its model calls."""


def in_a_run() -> bool:
    """Whether the current task works for a run, whose caps and record its model calls are under."""
    return running.get() is not None


def _forget() -> None:
    """In a fork. The run, its loop and its session's lease stay with the parent."""
    running.set(None)
    started_by.set(None)


os.register_at_fork(after_in_child=_forget)
