"""Fanning a session's events out to those who watch it."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol

from ..._plugins.injection import resolved
from ..._storage.recorder import Recorder
from ..._values.codec import timestamp
from ..._values.events import ConsumerFailed, Event
from ...errors import describe_error

QUEUE_LIMIT = 10_000
GRACE_SECONDS = 3.0


class Consumer(Protocol):
    """Hears the kinds of event that it lists, in order and off the run's path."""

    events: tuple[type[Event], ...]

    async def consume(self, event: Any) -> None:
        """Handle one event. An error is reported, and fails no run."""


class Bus:
    """Emitting is synchronous, and never waits or fails for a consumer's sake."""

    def __init__(
        self, stamp: Callable[[Event], None], recorder: Recorder | None, parent: "Bus | None"
    ) -> None:
        self._stamp = stamp
        self._recorder = recorder
        # A sub-agent's events go to the session's consumers.
        self._queues: dict[int, _Queue] = parent._queues if parent else {}
        self._listeners: list[Callable[[Event], None]] = parent._listeners if parent else []

    def connect(self, consumers: Iterable[Consumer]) -> None:
        """Start feeding these consumers."""
        for consumer in consumers:
            if id(consumer) not in self._queues:
                self._queues[id(consumer)] = _Queue(consumer, self)

    def disconnect(self, consumers: Iterable[Consumer]) -> None:
        """Stop feeding these consumers."""
        for consumer in consumers:
            self._queues.pop(id(consumer), None)

    def listen(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        """Have a quick function called with each event as it happens. Call the result to stop."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def wants(self, kind: type[Event]) -> bool:
        """Whether anyone would hear this kind of event."""
        if self._listeners:
            return True
        # Asked for every chunk of a reply, and most sessions have no consumer.
        return bool(self._queues) and any(issubclass(kind, queue.events) for queue in self._queues.values())

    def emit(self, event: Event) -> None:
        """Record the event, and deliver it."""
        if self._recorder or self._listeners or self._queues:
            self.deliver(self.record(event))

    def record(self, event: Event) -> Event:
        """Stamp the event and write it down, without delivering it."""
        event.ts = timestamp()
        self._stamp(event)
        if event.recorded and self._recorder:
            self._recorder.event(event)
        return event

    def deliver(self, event: Event) -> None:
        """Hand an event that is recorded already to listeners and consumers."""
        for listener in tuple(self._listeners):
            try:
                listener(event)
            except Exception:
                logging.getLogger("minimal_agent").exception("A listener failed on %s.", event.type)
        for queue in self._queues.values():
            if isinstance(event, queue.events):
                queue.put(event)

    async def drain(self, timeout: float = GRACE_SECONDS) -> None:
        """Give the consumers this long to catch up."""
        if tasks := [queue.task for queue in self._queues.values() if queue.task and not queue.task.done()]:
            await asyncio.wait(tasks, timeout=timeout)

    async def aclose(self) -> None:
        """Give the consumers a moment to catch up, then stop them."""
        await self.drain()
        for queue in self._queues.values():
            if queue.task:
                queue.task.cancel()
        await self.drain()


class _Queue:
    def __init__(self, consumer: Consumer, bus: Bus) -> None:
        self.events = tuple(consumer.events)
        self.task: asyncio.Task[None] | None = None
        self._consumer = consumer
        self._bus = bus
        self._waiting: deque[Event] = deque(maxlen=QUEUE_LIMIT)
        self._reported: set[str] = set()

    def put(self, event: Event) -> None:
        overflowing = len(self._waiting) == QUEUE_LIMIT
        self._waiting.append(event)
        if overflowing:
            self._report("behind", f"it is {QUEUE_LIMIT} events behind, and loses the oldest")
        if self.task is None or self.task.done():
            with suppress(RuntimeError):  # with no loop, the event waits for the next one
                loop = asyncio.get_running_loop()
                self.task = _Lingering(self._feed(), loop=loop)

    async def _feed(self) -> None:
        while self._waiting:
            try:
                await resolved(self._consumer.consume(self._waiting.popleft()))
            except Exception as error:
                self._report(type(error).__name__, describe_error(error))

    def _report(self, kind: str, problem: str) -> None:
        # Once for each kind, or a consumer that fails on every event would feed itself.
        if kind not in self._reported:
            self._reported.add(kind)
            name = type(self._consumer).__name__
            logging.getLogger("minimal_agent").warning("The consumer %s failed: %s", name, problem)
            self._bus.emit(ConsumerFailed(name, problem))


class _Lingering(asyncio.Task[None]):
    """Gets a moment to deliver a run's last events when the program ends right after it."""

    def cancel(self, msg: Any = None) -> bool:
        # Only a loop that is shutting down cancels tasks while it is not running.
        if self.get_loop().is_running():
            return super().cancel(msg)
        self.get_loop().call_later(GRACE_SECONDS, super().cancel)
        return True
