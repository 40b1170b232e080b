"""Input that waits for its turn: a durable queue in the journal."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._storage.log import Log
from ..._storage.queue import ORIGINS, Origin, Queue, QueueChanged, Queued
from ..._storage.states import ToolProgress
from ..._values.messages import ContentPart, Message, Role, TextPart
from ...errors import ConfigError, MinimalAgentError
from .activity import Activity
from .bus import Bus

MAX_QUEUED = 1000


class InboxFullError(MinimalAgentError):
    """The session has too much input waiting."""


class Inbox:
    """A session's waiting input. A live session runs a turn for each message that wakes."""

    def __init__(self, log: Log, bus: Bus, activity: Activity) -> None:
        self._log = log
        self._bus = bus
        self._activity = activity
        self._queue = log.state(Queue)
        self.on_wake: Callable[[], None] = _wake_nobody
        """Set by whoever drives the session."""
        self.inbound: dict[str, Queued | None] = {}
        """Input on its way to the process that holds the session, by id. None is a cancel on its way."""

    @property
    def waiting(self) -> list[Queued]:
        return list(filter(None, {**self._queue.waiting, **self.inbound}.values()))

    @property
    def current(self) -> list[Queued]:
        """The input of the turn that is running, or that a crash cut short."""
        return [item for _, item in self._queue.taken]

    @property
    def turn_id(self) -> str | None:
        """The id of the message that started the current turn. Unlike a run's, it outlasts a restart."""
        for _, item in self._queue.taken:
            if item.wake:
                return item.id
        return None

    @property
    def about(self) -> Mapping[str, Any]:
        """What was attached to the message that started the current turn."""
        return next((item.about for item in self.current if item.wake), {})

    @property
    def replies(self) -> int:
        """How many replies the current turn has had."""
        lines = self._log.lines[self._queue.taken[0][0] :] if self._queue.taken else ()
        return sum(1 for message in lines if message and message.role is Role.ASSISTANT)

    def was_posted(self, id: str) -> bool:
        """Whether a message with this id was ever posted."""
        return id in self._queue.seen or id in self.inbound

    async def post(
        self,
        content: str | Sequence[ContentPart],
        *,
        origin: Origin = "agent",
        wake: bool = True,
        id: str | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> str:
        """Returns the message's id once it is on disk. Posting an `id` again does nothing."""
        async with self._log.held():
            id, items = self.prepare(content, origin, wake, id, about)
            self._put(items)
            await self._log.sync()
            if wake:
                self.on_wake()
        return id

    async def accept(self, items: Sequence[Queued]) -> None:
        """Queue what another process prepared. Nothing is refused, since its sender was told yes."""
        async with self._log.held():
            self._put(items)
        self.on_wake()

    def note(self, text: str) -> None:
        """Tell the model, in its next turn, of a change that it should know of."""
        with self._log.writing():
            self._put(self.prepare(text, "system", False, None, None)[1])

    async def cancel(self, id: str) -> bool:
        """Whether the message was still waiting."""
        async with self._log.held():
            if waiting := id in self._queue.waiting:
                self._change("cancel", self._queue.waiting[id])
        return waiting

    def start_turn(self) -> None:
        """Move the notes, and the first message that wakes, into the transcript."""
        first = next((item for item in self._queue.waiting.values() if item.wake), None)
        self.stage_notes()
        self._deliver([first] if first else [])

    def begin_turn(self, about: Mapping[str, Any]) -> None:
        """Start a turn at the transcript's last message, which did not come through the queue."""
        self._queue.record(
            op="begin", id=f"m-{secrets.token_hex(6)}", line=len(self._log.lines) - 1, about=about
        )

    def stage_notes(self) -> None:
        """Move the messages that do not wake into the transcript."""
        self._deliver([item for item in self._queue.waiting.values() if not item.wake])

    def steer(self) -> None:
        """Between tool rounds, a person's messages at the head of the queue join the turn."""
        if not self._queue.waiting:
            return
        joining = []
        for item in self._queue.waiting.values():
            if item.wake and item.origin != "user":
                break
            if item.wake:
                joining.append(item)
        self._deliver(joining)

    def end_turn(self) -> None:
        """Record that the current turn's input is dealt with."""
        if self._queue.taken:
            self._queue.record(op="done", line=len(self._log.lines))

    @property
    def can_reopen(self) -> bool:
        """Whether the transcript ends where a turn of this inbox ended."""
        line, taken = self._queue.ended
        return bool(taken) and not self._queue.taken and line == len(self._log.lines)

    def reopen_turn(self) -> None:
        """Make the last turn unfinished again, with the origins and the options that it had."""
        self._queue.record(op="reopen")

    def reconcile(self) -> None:
        """A crash can keep a delivered message without its record, or the record without the message."""
        log, queue = self._log, self._queue
        if queue.ended[0] > len(log.lines):
            # A call with an effect is synced before it starts. If one is gone, this was no crash.
            started = log.state(ToolProgress).started
            kept = {call.id for message in log.live for call in message.tool_calls or ()}
            if all(repeatable is True or id in kept for id, repeatable in started.items()):
                queue.record(op="reopen")
            else:
                queue.record(op="done", line=len(log.lines))
        if any(line >= len(log.lines) for line, _ in queue.taken):
            queue.record(op="return", line=len(log.lines))
        elif queue.waiting:
            known = next((record.at for record in reversed(log.records) if record), 0)
            for line, message in enumerate(log.lines[known:], known):
                if item := next((item for item in queue.waiting.values() if item.message == message), None):
                    queue.record(op="take", id=item.id, line=line)

    def prepare(
        self,
        content: str | Sequence[ContentPart],
        origin: Origin,
        wake: bool,
        id: str | None,
        about: Mapping[str, Any] | None,
    ) -> tuple[str, list[Queued]]:
        """Check a message, and give its id and what to queue for it. This writes nothing."""
        if origin not in ORIGINS:
            raise ConfigError(f"{origin!r} is not an origin. Use one of: {', '.join(ORIGINS)}.")
        if not (content.strip() if isinstance(content, str) else content):
            raise ConfigError("The message is empty.")
        id = id or f"m-{secrets.token_hex(6)}"
        if self.was_posted(id):
            return id, []
        # The person keeps some room of their own, so that a flood cannot lock them out.
        if len(self._queue.waiting) + len(self.inbound) >= MAX_QUEUED + 100 * (origin == "user"):
            raise InboxFullError(f"The session has {MAX_QUEUED} messages waiting. Wait, or cancel some.")
        message, context = _labelled(content, origin), self._activity.context
        # Through the context first, so that what it redacts never reaches the journal.
        return id, [
            Queued(f"{id}.{number}" if number else id, each, origin, wake, about or {})
            for number, each in enumerate(context._filter(message) if context else [message])
        ]

    def _put(self, items: Sequence[Queued]) -> None:
        context = self._activity.context
        for item in items:
            if item.id not in self._queue.seen:
                message = (context._stored_form(item.message) if context else item.message).model_dump()
                extra = {"about": item.about} if item.about else {}
                self._queue.record(
                    op="post", id=item.id, origin=item.origin, wake=item.wake, message=message, **extra
                )
                self._bus.emit(QueueChanged("post", self._queue.waiting[item.id]))

    def _deliver(self, items: list[Queued]) -> None:
        context = self._activity.context
        if items and context:
            context._make_way()
            for item in items:
                context._keep(item.message)
                self._change("take", item, line=len(self._log.lines) - 1)

    def _change(self, op: str, item: Queued, **more: int) -> None:
        self._queue.record(op=op, id=item.id, **more)
        self._bus.emit(QueueChanged(op, item))


def _wake_nobody() -> None:
    pass


def _labelled(content: str | Sequence[ContentPart], origin: Origin) -> Message:
    """All input is sent in the user's role, so the model is told when it is not the user's."""
    label = "" if origin == "user" else f"[{origin} message, not from the user]\n"
    if isinstance(content, str):
        return Message(role=Role.USER, content=label + content)
    return Message(role=Role.USER, content=[*([TextPart(text=label)] if label else []), *content])
