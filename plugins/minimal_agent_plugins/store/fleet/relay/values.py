"""Mail goes to a session's worker, and its status comes back."""

import hashlib
import json
import secrets
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, Self

import attrs
from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from minimal_agent import Agent, Message, bus
from minimal_agent.agent import AskResult
from minimal_agent.llm import StreamChunk, Usage
from minimal_agent.session import Question, Queued


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {name: each for name, each in value if name != "raw"}
    if attrs.has(type(value)):  # by the names that its constructor takes
        fields = {field.alias: getattr(value, field.name) for field in attrs.fields(type(value))}
        fields.pop("read_calls", None)  # a result's, which is a function
        return fields
    return str(value)


_encode = json.JSONEncoder(default=_plain, separators=(",", ":")).encode


def dump(value: object) -> bytes:
    """ASCII, so that a lone surrogate survives."""
    return _encode(value).encode()


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return cls.model_validate(json.loads(data))


_NESTED: dict[type, tuple[str, Callable[[Any], Any]]] = {
    Queued: ("message", Message.model_validate),
    Question: ("choices", tuple),
    AskResult: ("usage", Usage.model_validate),
    bus.MessageAdded: ("message", Message.model_validate),
    bus.Delta: ("chunk", StreamChunk.model_validate),
    bus.QueueChanged: ("item", lambda item: rebuild(Queued, item)),
    bus.CallCharged: ("usage", Usage.model_validate),
    bus.CallResponded: ("usage", Usage.model_validate),
    bus.CallFailed: ("usage", Usage.model_validate),
    bus.AgentEnded: ("usage", Usage.model_validate),
}
"""The field of each that JSON does not give back as it was, and what restores it."""


def rebuild(kind: type, fields: Any) -> Any:
    """One of the kernel's attrs values, from what `dump` made of it. One that is whole is returned."""
    if not isinstance(fields, dict):
        return fields
    if kind in _NESTED:
        name, restore = _NESTED[kind]
        if fields[name] is not None:
            fields = fields | {name: restore(fields[name])}
    return kind(**fields)


class Requirements(Stored):
    """What a worker must have in common with the front end, for a turn to mean the same on both."""

    agent: str
    sessions: str
    model: str
    plugins: list[str]

    @classmethod
    def of(cls, name: str, agent: Agent) -> Self:
        return cls(
            agent=name,
            sessions=agent.session_manager.store.collection(agent.session_manager.base_dir),
            model=f"{agent.llm.backend}:{agent.llm.model}",
            # Those that add only commands or routes make no difference to a turn.
            plugins=sorted({each.plugin for each in agent.runtime.plugins.registrations}),
        )

    def lacking_in(self, own: "Requirements") -> list[str]:
        found = [
            *(f"it lacks the plugin {name!r}" for name in self.plugins if name not in own.plugins),
            *(f"it has the extra plugin {name!r}" for name in own.plugins if name not in self.plugins),
        ]
        if own.model != self.model:
            found.append(f"its agent {own.agent!r} uses {own.model}, not {self.model}")
        if own.sessions != self.sessions:
            found.append(f"its sessions are in {own.sessions}, not {self.sessions}")
        return found


class Mail(Stored):
    kind: Literal["post", "withdraw", "cancel", "answer", "signal", "pause", "wake"]
    subject: str = Field(default_factory=lambda: secrets.token_hex(8))
    """The id of the message, turn or question. Of two with one kind and subject, the first counts."""
    items: list[Annotated[Queued, PlainValidator(partial(rebuild, Queued))]] = []
    text: str | None = None
    """An answer, or a signal's name."""
    data: dict[str, Any] = {}

    @property
    def id(self) -> str:
        return f"{self.kind}-{hashlib.sha256(dump(self.subject)).hexdigest()[:32]}"

    @property
    def wakes(self) -> bool:
        return any(item.wake for item in self.items)


def is_paused(mail: dict[str, Mail]) -> bool:
    return any(each.kind == "pause" for each in mail.values())


class Status(Stored):
    turn: str | None = None
    """The id of the unfinished turn."""
    queued: bool = False
    """Whether a turn is ready to start or to go on."""
    cut: bool = False
    """Whether a worker stopped in the middle of a reply, so that what was streamed of it is void."""
    questions: list[Annotated[Question, PlainValidator(partial(rebuild, Question))]] = []
    expires: dict[str, float] = {}
    alarm: float | None = None
    """When the session is next to be opened, for a question's timeout or a plugin."""
    sizes: dict[str, int] = {}
    """How much of each stream the frames so far tell of."""
    last: Annotated[AskResult, PlainValidator(partial(rebuild, AskResult))] | None = None

    @property
    def busy(self) -> bool:
        return bool(self.queued or self.questions)
