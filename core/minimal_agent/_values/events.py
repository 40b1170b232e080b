"""What happens in a session."""

from functools import lru_cache
from typing import Any, ClassVar

from attrs import define, field, fields

from .messages import Message
from .replies import StreamChunk, Usage


@define(kw_only=True)
class Event:
    """A plugin's own event is an attrs subclass with a `type`. The bus fills in these fields."""

    type: ClassVar[str]
    recorded: ClassVar[bool] = True
    """Whether it is written to `events.jsonl`. Content is not: the transcript has it."""

    ts: str = field(default="", init=False)
    session_id: str | None = field(default=None, init=False)
    scope_id: str | None = field(default=None, init=False)
    """The id of the sub-agent that it happened in, if any."""
    run_id: str | None = field(default=None, init=False)
    call_id: str | None = field(default=None, init=False)

    def payload(self) -> dict[str, Any]:
        """Its own fields, as JSON values."""
        values = {}
        for name in _own_fields(self.__class__):  # type: ignore[arg-type]
            value = getattr(self, name)
            values[name] = value.model_dump() if type(value) is Usage else value
        return values


@lru_cache(256)
def _own_fields(kind: type[Event]) -> list[str]:
    return [each.name for each in fields(kind) if each.init]


@define
class SessionCreated(Event):
    """The session is new."""

    type = "session.created"


@define
class SessionLoaded(Event):
    """A stored session was opened."""

    type = "session.loaded"
    message_count: int
    healed: list[str]
    """What was found damaged or unfinished."""


@define
class SessionHalted(Event):
    """Its records cannot be written, so the session has stopped."""

    type = "session_halted"
    error: str


@define
class RunStarted(Event):
    """A run began."""

    type = "run.start"
    model: str
    backend: str
    store_len: int
    origin: str = "user"


@define
class RunEnded(Event):
    """A run ended, however it did."""

    type = "run.end"
    status: str
    calls: int
    duration_ms: int
    reason: str | None = None


@define
class CallRequested(Event):
    """A model call is about to be sent."""

    type = "call.request"
    store_len: int
    assembled_sha256: str | None = None
    # For consumers. On disk the call's own record has them.
    model: str = field(default="", init=False)
    backend: str = field(default="", init=False)


@define
class CallResponded(Event):
    """A model call has its whole reply."""

    type = "call.response"
    latency_ms: int
    usage: Usage
    tool_calls: int
    finish_reason: str | None = None
    reply: int | str | None = None
    """The reply's line in the transcript, or its blob."""


@define
class CallFailed(Event):
    """One attempt failed or was cancelled."""

    type = "call.failed"
    error: str
    latency_ms: int
    usage: Usage | None = None
    """An estimate, if the attempt may have been billed."""
    retry_in: float | None = None
    fallback: str | None = None
    """The model and backend that the call passes to, if it does."""


@define
class CallCharged(Event):
    """This session pays for a call that is not on its record, such as that of an agent which a tool asked."""

    type = "call.charged"
    recorded = False
    usage: Usage


@define
class ToolStarted(Event):
    """A tool call reached the dispatcher."""

    type = "tool.start"
    tool_call_id: str
    name: str


@define
class ToolEnded(Event):
    """A tool call has its result, or was cancelled."""

    type = "tool.end"
    tool_call_id: str
    name: str
    status: str
    duration_ms: int
    children: list[str]


@define
class SourceFailed(Event):
    """A context source raised or timed out, and is left out."""

    type = "source.failed"
    source: str
    error: str


@define
class ConsumerFailed(Event):
    """A consumer raised, or fell so far behind that it lost events."""

    type = "consumer.failed"
    consumer: str
    error: str


@define
class AgentSpawned(Event):
    """A tool opened a scope for a sub-agent."""

    type = "agent.spawn"
    agent_id: str
    spawned_by: str
    task: str
    tool_call_id: str | None


@define
class AgentEnded(Event):
    """A sub-agent ended."""

    type = "agent.end"
    agent_id: str
    status: str
    duration_ms: int
    usage: Usage | None


@define
class QuestionAsked(Event):
    """A question was put to whoever is attached."""

    type = "question.asked"
    question_id: str
    kind: str


@define
class QuestionAnswered(Event):
    """A question was answered, declined or timed out."""

    type = "question.answered"
    question_id: str
    answered: bool


@define
class MessageAdded(Event):
    """A message entered the transcript."""

    type = "message"
    recorded = False
    index: int
    message: Message


@define
class Rewound(Event):
    """The conversation went back to an earlier point."""

    type = "session.rewound"
    message_count: int


@define
class HandedOff(Event):
    """Another agent has the conversation from here on. Both are given by name."""

    type = "agent.handed_off"
    agent: str
    previous: str


@define
class Delta(Event):
    """A chunk of a streamed reply arrived."""

    type = "delta"
    recorded = False
    chunk: StreamChunk
