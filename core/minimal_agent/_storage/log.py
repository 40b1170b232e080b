"""One scope's state: the transcript and the journal, as one append-only log."""

import gc
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    contextmanager,
    nullcontext,
    suppress,
)
from copy import copy, deepcopy
from typing import Any, NamedTuple, TypeVar

from attrs import frozen
from pydantic import ValidationError

from .._values.codec import digest, dump, load, whole_lines
from .._values.messages import Message
from .state import State
from .store import RecordsReader
from .writer import Kind, Writer

T = TypeVar("T")
S = TypeVar("S", bound=State)

MESSAGES = "messages.jsonl"
JOURNAL = "journal.jsonl"
REWIND = "rewind"
FOLDED = "folded"
ADOPTED = "adopted"


class Position(NamedTuple):
    """A point in the log: how many lines of each file come before it."""

    messages: int
    records: int


class Record(NamedTuple):
    type: str
    at: int
    """The count of message lines before it."""
    data: dict[str, Any]


@frozen
class ReadAhead:
    """The new end of each of a log's streams, read from `offsets` and not yet taken in."""

    offsets: Mapping[str, int]
    data: Mapping[str, bytes]

    def read(self, name: str, start: int = 0) -> bytes:
        return self.data[name]

    def __bool__(self) -> bool:
        return any(self.data.values())


_NOTHING_TO_HOLD = nullcontext()
_SNAPSHOT = re.compile(rb'\{"type":"usage","at":\d+,"data":\{"snapshot":.*')
_PER_STEP = (b'{"type":"usage",', b'{"type":"tool",')
_SCALARS = frozenset({str, int, float, bool, type(None)})
_SUMMED = Record(FOLDED, 0, {})
_CONTENT = ("lines", "digests", "records", "live", "live_records", "index_of", "call_ids", "offsets", "_ends")
_END_BYTES = 512


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading a log makes many objects and no cycles, which the collector would walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Log:
    def __init__(self, writer: Writer | None = None, prefix: str = "") -> None:
        self._writer = writer
        self.prefix = prefix
        self._states: dict[type, State] = {}
        self._named: dict[str, tuple[State, ...]] = {}
        """Those that fold each type of record, for the types that were recorded."""
        self._memos: dict[type, Any] = {}
        self._clear()

    def _clear(self) -> None:
        self.lines: list[Message | None] = []
        """Every line of the transcript. A damaged one keeps its index."""
        self.digests: list[bytes] = []
        self.records: list[Record | None] = []
        self.live: list[Message] = []
        """The messages of the live branch."""
        self.live_records: list[int] = []
        self._by_type: dict[str, list[int]] = {}
        """The indexes of the first `_indexed` records, so that folding a state reads only its own."""
        self._indexed = 0
        self.index_of: dict[int, int] = {}
        """A stored message's line, by the message's `id()`."""
        self.call_ids: set[str] = set()
        self.damage: list[str] = []
        self.fresh: deque[bytes] = deque(maxlen=64)
        """The last lines written, until the audit has used them."""
        self.offsets = {MESSAGES: 0, JOURNAL: 0}
        self._ends = {MESSAGES: b"", JOURNAL: b""}
        """The last bytes of each stream, by which it is known again."""

    @classmethod
    def read(cls, reader: RecordsReader, prefix: str = "") -> "Log":
        log = cls(prefix=prefix)
        log.catch_up(reader, thorough=True)
        return log

    @property
    def position(self) -> Position:
        return Position(len(self.lines), len(self.records))

    def writing(self) -> AbstractContextManager[None]:
        return self._writer.held_now() if self._writer else _NOTHING_TO_HOLD

    def held(self) -> AbstractAsyncContextManager[None]:
        return self._writer.held() if self._writer else _NOTHING_TO_HOLD

    async def sync(self) -> None:
        if self._writer:
            await self._writer.flush(durable=True)

    def append(self, message: Message) -> int:
        """Add a message, and return its line's index."""
        with self.writing():
            if self._writer:
                line = dump(message.model_dump())
                self.digests.append(digest(line))
                self.fresh.append(line)
                self._write(Kind.MESSAGES, MESSAGES, line)
            self._keep(message)
            self.live.append(message)
            return len(self.lines) - 1

    def record(self, type: str, data: Mapping[str, Any]) -> None:
        with self.writing():
            record, line = Record(type, len(self.lines), dict(data)), b""
            is_flat = _is_flat(data)
            if self._writer or not is_flat:
                line = dump(record._asdict())
            if not is_flat:
                # Folded as it will be read, so that a restart gives the same state.
                as_read = _record(line)
                assert as_read is not None
                record = as_read
            if type not in self._named:
                self._named[type] = tuple([state for state in self._states.values() if state.name == type])
            for state in self._named[type]:
                state.apply(record.data)
            if type == ADOPTED and _is_move(record):
                for state in self._states.values():
                    if state.name != type:
                        state.moved()
            self._write(Kind.JOURNAL, JOURNAL, line)
            self.live_records.append(len(self.records))
            self.records.append(record)
            if type == REWIND:
                self._fold()

    def state(self, kind: type[S], make: Callable[[], S] | None = None) -> S:
        if kind not in self._states:
            state = (make or kind)()
            state._log = self
            self._fold_state(state)
            self._states[kind] = state
            self._named.pop(state.name, None)
        found: S = self._states[kind]  # type: ignore[assignment]
        return found

    def memo(self, kind: type[T]) -> T:
        """What one run worked out from the messages, for the next. It must check that that still holds."""
        if kind not in self._memos:
            self._memos[kind] = kind()
        found: T = self._memos[kind]
        return found

    @property
    def memo_bytes(self) -> int:
        """What the memos hold beyond the log's own content, by the `extra_bytes` of those that say."""
        return sum(getattr(memo, "extra_bytes", 0) for memo in self._memos.values())

    def hand_over(self) -> "Log":
        """A copy with no writer, which gets the memos, and the states that were built with no services."""
        other = Log(prefix=self.prefix)
        for name in _CONTENT:
            setattr(other, name, copy(getattr(self, name)))
        other._memos, self._memos = self._memos, {}
        for kind, state in self._states.items():
            if kind.__init__ is object.__init__:  # type: ignore[misc]
                with suppress(Exception):  # one that cannot be copied is folded again
                    other._states[kind] = deepcopy(state, {id(self): other})
        return other

    def take_over(self, other: "Log") -> None:
        """Go on from what `hand_over` gave. Only for a log that is still empty."""
        for name in _CONTENT:
            setattr(self, name, getattr(other, name))
        self._memos, self._by_type, self._indexed = other._memos, {}, 0
        for kind, state in self._states.items():
            # In place, since the session's parts have these already.
            if kind in other._states:
                vars(state).update(vars(other._states[kind]))
            else:
                self._fold_state(state)
        self._states, self._named = other._states | self._states, {}
        for state in self._states.values():
            state._log = self

    def read_on(self, reader: RecordsReader) -> ReadAhead | None:
        """What was written since, or None if the streams are no longer those that this log has read."""
        new = {}
        for stream in (JOURNAL, MESSAGES):
            end = self._ends[stream]
            data = reader.read(self.prefix + stream, self.offsets[stream] - len(end))
            if not data.startswith(end):
                return None
            new[stream] = data[len(end) :]
        return ReadAhead(self.offsets.copy(), new)

    @_collector_paused()
    def catch_up(
        self,
        reader: RecordsReader | ReadAhead,
        sizes: Mapping[str, int] | None = None,
        *,
        thorough: bool = False,
    ) -> None:
        """Read what was written since. `sizes` are the streams' sizes, when they are known.

        Unless it is `thorough`, it skips the steps' records that a snapshot sums up.
        """
        if sizes == self.offsets:
            return
        if sizes and any(sizes[name] < offset for name, offset in self.offsets.items()):
            self._clear()
        known = self.position
        # The journal first: it is written last, so it never refers to a message that is not read.
        lines = self._new_lines(reader, JOURNAL)
        summed = 0 if thorough else _last_snapshot(lines)
        for index, line in enumerate(lines):
            self.records.append(_SUMMED if index < summed and line.startswith(_PER_STEP) else _record(line))
            if self.records[-1] is None and line.strip():
                self.damage.append(f"{self.prefix}{JOURNAL} line {len(self.records)} is damaged")
            elif (record := self.records[-1]) and record.type == "tool":
                # Its call may be lost, and a new one with the same id would inherit its result.
                self.call_ids.add(str(record.data.get("id")))
        for line in self._new_lines(reader, MESSAGES):
            self.digests.append(digest(line))
            self._keep(parse_message(line))
            if self.lines[-1] is None and line.strip():
                self.damage.append(f"{self.prefix}{MESSAGES} line {len(self.lines)} is damaged")
        self.fresh.clear()
        self._fold_from(known)

    def _fold_from(self, known: Position) -> None:
        """A log that only grew needs only its new part folded, however long it is."""
        new = range(known.records, len(self.records))
        records = [(index, record) for index in new if (record := self.records[index])]
        if not known.records or any(each.type == REWIND or each.at > len(self.lines) for _, each in records):
            self._fold()
            return
        self.live += filter(None, self.lines[known.messages :])
        self.live_records += new
        for state in self._states.values():
            self._apply(state, new)

    def restore(self, message: Message | None, line_digest: bytes) -> None:
        """Take in a transcript line that another log has read."""
        self._keep(message)
        self.digests.append(line_digest)
        if message:
            self.live.append(message)

    def forget_after(self, position: Position) -> None:
        """Drop what was added since. Only for a log that is not written."""
        del self.lines[position.messages :], self.records[position.records :]
        self._fold()

    def sync_at_next_barrier(self) -> None:
        """What was read may come from a killed process, which never synced it."""
        for kind, stream in ((Kind.MESSAGES, MESSAGES), (Kind.JOURNAL, JOURNAL)):
            if self._writer and self.offsets[stream]:
                self._writer.mark_unsynced(kind, self.prefix + stream)

    def branch(self, tip: Position) -> list[tuple[Position, Position]]:
        """The stretches of the log that lead to a position, oldest first."""
        stretches = []
        end, index = tip, tip.records - 1
        while index >= 0:
            record = self.records[index]
            if record is None or record.type != REWIND:
                index -= 1
                continue
            stretches.append((Position(record.at, index + 1), end))
            end = Position(min(record.data["messages"], record.at), min(record.data["records"], index))
            index = end.records - 1
        return [(Position(0, 0), end), *reversed(stretches)]

    def live_of(self, *types: str) -> Iterator[tuple[int, Record]]:
        """The live branch's records of these types, each with its index."""
        for index in self.live_records:
            if (record := self.records[index]) and record.type in types:
                yield index, record

    def _fold(self) -> None:
        # Where the transcript lost its tail, the records past it move back to where it now ends.
        limit = len(self.lines)
        for index in reversed(range(len(self.records))):
            if (record := self.records[index]) and record is not _SUMMED:
                if record.at > limit:
                    self.records[index] = record._replace(at=limit)
                limit = min(limit, record.at)
        self._by_type, self._indexed = {}, 0
        stretches = self.branch(self.position)
        self.live = [m for start, end in stretches for m in self.lines[start.messages : end.messages] if m]
        self.live_records = [i for start, end in stretches for i in range(start.records, end.records)]
        for state in self._states.values():
            self._fold_state(state)

    def _fold_state(self, state: State) -> None:
        state.reset()
        for index in range(self._indexed, len(self.records)):
            if record := self.records[index]:
                self._by_type.setdefault(record.type, []).append(index)
        self._indexed = len(self.records)
        indexes = sorted({*self._by_type.get(state.name, ()), *self._by_type.get(ADOPTED, ())})
        self._apply(state, filter(self._is_live, indexes) if state.rewinds else indexes)

    def _is_live(self, index: int) -> bool:
        at = bisect_left(self.live_records, index)
        return self.live_records[at : at + 1] == [index]

    def _apply(self, state: State, indexes: Iterable[int]) -> None:
        for index in indexes:
            if (record := self.records[index]) and record.type == state.name:
                try:
                    state.apply(record.data)
                except (LookupError, TypeError, ValueError):
                    problem = f"{self.prefix}{JOURNAL} line {index + 1} is damaged"
                    self.damage += [problem] if problem not in self.damage else []
            elif record and record.type == ADOPTED and _is_move(record):
                state.moved()

    def _keep(self, message: Message | None) -> None:
        if message:
            self.index_of[id(message)] = len(self.lines)
            for call in message.tool_calls or ():
                self.call_ids.add(call.id)
        self.lines.append(message)

    def _write(self, kind: Kind, stream: str, line: bytes) -> None:
        if self._writer:
            self._writer.write(kind, self.prefix + stream, line + b"\n")
            self.offsets[stream] += len(line) + 1
            self._ends[stream] = line[-_END_BYTES:] + b"\n"

    def _new_lines(self, reader: RecordsReader | ReadAhead, stream: str) -> list[bytes]:
        lines = whole_lines(reader.read(self.prefix + stream, self.offsets[stream]))
        self.offsets[stream] += sum(map(len, lines)) + len(lines)
        if lines:
            self._ends[stream] = lines[-1][-_END_BYTES:] + b"\n"
        return lines


def _last_snapshot(lines: list[bytes]) -> int:
    """The index of the journal's last snapshot of the usage, or 0."""
    for index in reversed(range(len(lines))):
        if _SNAPSHOT.fullmatch(lines[index]) and _record(lines[index]):
            return index
    return 0


def _is_flat(data: Mapping[str, Any]) -> bool:
    """Whether JSON would give it back as it is."""
    return _SCALARS.issuperset(map(type, data.values()))


def _is_move(adoption: Record) -> bool:
    now = adoption.data.get("now")
    return isinstance(now, dict) and "workspace_root" in now


def parse_message(line: bytes) -> Message | None:
    with suppress(ValidationError):
        return Message.model_validate_json(line)
    try:  # the fast parser refuses a lone surrogate
        return Message.model_validate(load(line))
    except ValidationError:
        return None


def _record(line: bytes) -> Record | None:
    # Not a `match`, which is several times slower. Every step writes records, and opening reads them all.
    fields = load(line) or {}
    type, at, data = fields.get("type"), fields.get("at"), fields.get("data")
    if not (isinstance(type, str) and isinstance(at, int) and isinstance(data, dict)):
        return None
    if type == REWIND:
        is_whole = isinstance(data.get("messages"), int) and isinstance(data.get("records"), int)
        return Record(REWIND, at, data) if is_whole else None
    return Record(type, at, data) if at >= 0 else None
