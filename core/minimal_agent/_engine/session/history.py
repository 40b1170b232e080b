"""Reading a session's branches, and rewinding."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from ..._storage.log import REWIND, Log, Position, Record
from ..._storage.states import Runs
from ..._values.events import Rewound
from ..._values.messages import Message
from ...errors import ConfigError, MinimalAgentError, SessionBusyError
from .activity import Activity
from .bus import Bus
from .inbox import Inbox
from .tasks import Tasks
from .view import SessionView

DRAIN_SECONDS = 10.0


class History:
    """A session's messages and records on all its branches, and the way back to an earlier point."""

    def __init__(
        self,
        log: Log,
        bus: Bus,
        inbox: Inbox,
        tasks: Tasks,
        view: SessionView,
        save_totals: Callable[[], None],
        activity: Activity,
    ) -> None:
        self._log = log
        self._bus = bus
        self._inbox = inbox
        self._tasks = tasks
        self._view = view
        self._save_totals = save_totals
        self._activity = activity

    @property
    def position(self) -> Position:
        """Where the log now ends."""
        return self._log.position

    @property
    def lines(self) -> Sequence[Message | None]:
        """Every message of every branch, by its line in the transcript. A damaged one is None."""
        return self._log.lines

    @property
    def journal(self) -> Sequence[Record | None]:
        """Every record of every branch: its `type`, its `data`, and `at`, the count of lines before it."""
        return self._log.records

    def line_of(self, message: Message) -> int | None:
        """The line of a stored message."""
        return self._log.index_of.get(id(message))

    def entries(self, tip: Position) -> list[Message | Record]:
        """The messages and records of the branch that ends at `tip`, in the order they happened."""
        self._check(tip)
        return [entry for _, entry in self._walk(tip)]

    def messages(self, tip: Position) -> list[Message]:
        """The messages of the branch that ends at `tip`."""
        return [entry for _, entry in self._walk(tip) if isinstance(entry, Message)]

    def records(self, type: str, tip: Position | None = None) -> list[tuple[int, Mapping[str, Any]]]:
        """The records of one type, each with its index: of the branch that ends at `tip`, or else all."""
        entries = self._walk(tip) if tip else enumerate(self._log.records)
        return [
            (index, entry.data)
            for index, entry in entries
            if isinstance(entry, Record) and entry.type == type
        ]

    def record(self, type: str, **data: Any) -> None:
        """Add a record to the journal."""
        self._log.record(type, data)

    @asynccontextmanager
    async def exclusive(self, timeout: float = DRAIN_SECONDS) -> AsyncIterator[None]:
        """Hold the session, up to date and with nothing else writing. On a timeout nothing is changed."""
        activity = self._activity
        if left := await self._tasks.drain(timeout):
            raise MinimalAgentError(
                f"Nothing was changed: {', '.join(left)} did not end within {timeout:g} s."
            )
        if activity.run or activity.exclusive:
            raise SessionBusyError(self._view.id)
        activity.exclusive = True
        try:
            async with self._log.held():
                yield
        finally:
            activity.exclusive = False

    def rewind(self, to: Position) -> None:
        """Make the conversation, and all plugins' state, as they were. Call it within `exclusive()`."""
        if not self._activity.exclusive:
            raise RuntimeError("History.rewind needs `async with history.exclusive()`.")
        self._check(to)
        # First, so that no call that a crash left open is taken up again on another branch.
        self._inbox.end_turn()
        self._log.record(Runs.name, {"status": "rewound"})
        self._log.record(REWIND, to._asdict())
        self._save_totals()
        self._bus.emit(Rewound(len(self._log.live)))

    def withdraw(self, message: Message) -> None:
        """Take an unanswered message, and those after it, off the live branch. Plugins' state stays."""
        self._log.record(REWIND, Position(self._log.index_of[id(message)], len(self._log.records))._asdict())
        self._bus.emit(Rewound(len(self._log.live)))

    def _check(self, position: Position) -> None:
        if not all(0 <= own <= end for own, end in zip(position, self.position, strict=True)):
            raise ConfigError(f"{position} is not a point in this session.")

    def _walk(self, tip: Position) -> Iterator[tuple[int, Message | Record]]:
        """A branch's messages and records, in the order they happened."""
        log = self._log

        def messages(first: int, stop: int) -> Iterator[tuple[int, Message]]:
            return ((at, message) for at in range(first, stop) if (message := log.lines[at]))

        for start, end in log.branch(tip):
            line = start.messages
            for index in range(start.records, end.records):
                if record := log.records[index]:
                    stop = max(line, min(record.at, end.messages))
                    yield from messages(line, stop)
                    yield index, record
                    line = stop
            yield from messages(line, end.messages)
