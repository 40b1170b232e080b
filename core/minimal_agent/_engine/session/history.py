"""Going back: rewinding, and forking."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol

from attrs import frozen

from ..._storage.log import REWIND, Log, Position, Record
from ..._storage.states import Runs
from ..._values.events import Rewound
from ..._values.messages import Message, Role
from ...errors import ConfigError, MinimalAgentError, SessionBusyError
from .activity import Activity
from .bus import Bus
from .inbox import Inbox
from .tasks import Tasks
from .view import SessionView

DRAIN_SECONDS = 10.0


class Forker(Protocol):
    """A `SessionManager`."""

    def fork_session(self, source: SessionView, at: Position | None) -> str: ...


@frozen
class PastRun:
    """A run that the session has had."""

    number: int
    """Counted from 1, over all branches."""
    run_id: str
    before: Position
    """Just before it, and before the messages that started it."""
    live: bool
    prompt: str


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

    def runs(self) -> list[PastRun]:
        """Its runs on all branches, oldest first."""
        log, live = self._log, set(self._log.live_records)
        runs: list[PastRun] = []
        floor = 0
        for index, record in enumerate(log.records):
            if record is None or record.type not in (Runs.name, REWIND):
                continue
            if record.data.get("status") == "running":
                start = record.at
                while start > floor and (before := log.lines[start - 1]) and before.role is Role.USER:
                    start -= 1
                last = log.lines[record.at - 1] if start < record.at else None
                prompt, position = last.text if last else "", Position(start, index)
                runs.append(PastRun(len(runs) + 1, record.data["id"], position, index in live, prompt))
            floor = record.at
        return runs

    def before_run(self, number: int) -> Position:
        """The point to rewind to, to undo that run and all after it."""
        runs = self.runs()
        if not 1 <= number <= len(runs):
            raise ConfigError(f"There is no run {number}: this session has {len(runs)}, counted from 1.")
        return runs[number - 1].before

    def branch_tips(self) -> list[Position]:
        """Where each rewind left from, oldest first. Rewinding to one checks that branch out."""
        records = enumerate(self._log.records)
        return [Position(each.at, index) for index, each in records if each and each.type == REWIND]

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

    def fork(self, manager: Forker, at: Position | None = None) -> str:
        """Copy one branch into a new session, with its `state` folder, and return its id. It blocks."""
        return manager.fork_session(self._view, at)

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
