"""Writing one scope's audit records. Nothing here fails a run: the writer reports a gap instead."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .._values.codec import digest, dump, sha256_ref, timestamp
from .._values.events import Event
from .._values.loops import off_loop
from .._values.messages import Message, Role
from .._values.provider import LLMTool, ModelRequest
from ..errors import MinimalAgentError
from .chain import Chain, Item
from .log import Log
from .pieces import PIECES, PieceTable
from .recent import Recent
from .states import Runs
from .writer import Kind, Writer

EVENTS = "events.jsonl"
CALLS = "calls.jsonl"
RUNS = "runs.jsonl"
CALL_VERSION = 4


class Trail:
    """What the last call of one conversation recorded, which the next one builds on."""

    table: PieceTable | None = None

    def restart(self, table: PieceTable) -> None:
        self.table = table
        self.messages: Chain[Message] = Chain()
        self.wire: Chain[bytes] = Chain()
        self.begin_run(None)

    def begin_run(self, run_id: str | None) -> None:
        """A run's first record builds on no other, so that damage stays within one run."""
        self.run_id = run_id
        self.call_id: str | None = None
        self.tools: tuple[Sequence[LLMTool], str | None] = ((), None)
        self.given: dict[str, Any] = {}


class Recorder:
    def __init__(self, writer: Writer, log: Log, parent: "Recorder | None") -> None:
        self._writer = writer
        self._log = log
        self._prefix = log.prefix
        self._blobs: set[bytes] = parent._blobs if parent else set()
        self._table: PieceTable | None = None
        self._failures = writer.audit_failures
        self._handle = secrets.token_hex(4)
        """Runs with one handle shared what their context and projections keep in memory."""

    def forget(self) -> None:
        """Stop assuming what is stored."""
        self._table = None
        self._blobs.clear()

    def hand_over(self) -> Recent:
        """What is known of the log and the audit, with nothing that leads back to this handle."""
        log, table, self._table = self._log.hand_over(), self._table, None
        if table:
            table.log = log
        return Recent(log, table, self._blobs.copy())

    def take_over(self, recent: Recent) -> None:
        """Only if nobody has written since."""
        self._table = recent.pieces
        self._blobs |= recent.blobs
        if self._table:
            self._table.log = self._log

    def event(self, event: Event) -> None:
        head = {"v": 1, "ts": event.ts, "type": event.type, "run_id": event.run_id, "call_id": event.call_id}
        self._append(EVENTS, head | {"payload": event.payload()})
        if not self._writer.is_held:
            # If another process has the session, the event waits for this handle's next write.
            with suppress(MinimalAgentError), self._writer.held_now():
                pass

    def run_opened(self, run_id: str, model: str, backend: str, flags: dict[str, Any]) -> None:
        self._log.record(Runs.name, {"id": run_id, "status": "running"})
        record = {"v": 1, "run_id": run_id, "phase": "open", "status": "running", "ts_start": timestamp()}
        self._append(
            RUNS, record | {"model": model, "backend": backend, "flags": flags, "handle": self._handle}
        )

    def run_closed(self, run_id: str, status: str, **figures: Any) -> None:
        """Also seals the transcript's new lines, so that one that no call sent is covered too."""
        log = self._log
        start, end = log.state(Runs).sealed, len(log.lines)
        log.record(Runs.name, {"id": run_id, "status": status, "sealed": end})
        seal = {"lines": [start, end], "sha256": sha256_ref(b"".join(log.digests[start:end]))}
        record = {"v": 1, "run_id": run_id, "phase": "close", "status": status, "ts_end": timestamp()}
        self._append(RUNS, record | figures | {"transcript": seal})

    async def call(
        self,
        head: dict[str, Any],
        trail: Trail,
        request: ModelRequest,
        pieces: list[bytes],
        given: dict[str, Any],
    ) -> str:
        """Record a request before it is sent, and return the hash of its messages."""
        if self._failures != self._writer.audit_failures:
            self._failures = self._writer.audit_failures
            self.forget()
        # A loop, since another call may have the table forgotten while this one waits.
        while self._table is None or trail.table is not self._table:
            table = self._table or await off_loop(self._read_table)
            table = self._table = self._table or table
            trail.restart(table)
            await trail.messages.prepare(request.messages, self._locate)
            await trail.wire.prepare(pieces, table.locate)
        if trail.run_id != head["run_id"]:
            trail.begin_run(head["run_id"])
        if trail.tools[0] is not request.tools:
            schemas = dump([tool.model_dump() for tool in request.tools])
            trail.tools = request.tools, self._blob(schemas)[0] if request.tools else None
        whole = trail.call_id is None
        messages = trail.messages.advance(request.messages, self._locate, whole=whole)
        wire = trail.wire.advance(pieces, self._table.locate, whole=whole)
        if line := self._table.take_new():
            self._writer.write(Kind.AUDIT, self._prefix + PIECES, line)
        record = {
            "v": CALL_VERSION,
            **head,
            "ts": timestamp(),
            "after": trail.call_id,
            "tools": trail.tools[1],
        }
        if changed := {key: value for key, value in given.items() if value != trail.given.get(key)}:
            record["given"] = {
                key: None if value is None else self._blob(dump(value))[0] for key, value in changed.items()
            }
            trail.given = given
        self._append(CALLS, record | {"messages": messages, "wire": wire})
        trail.call_id = head["call_id"]
        return str(messages["sha256"])

    def reply(self, message: Message) -> int | str:
        """Where a reply is kept: its line, or else a blob."""
        index = self._log.index_of.get(id(message))
        return self._blob(dump(message.model_dump()))[0] if index is None else index

    def _locate(self, message: Message) -> tuple[Item, bytes]:
        if (index := self._log.index_of.get(id(message))) is not None:
            return index, self._log.digests[index]
        if message.role is Role.SYSTEM and isinstance(message.content, str):
            # As plain text, so that two prompts can be compared with any diff tool.
            ref, hashed = self._blob(message.content.encode("utf-8", "surrogatepass"))
            return {"system": ref}, hashed
        ref, hashed = self._blob(dump(message.model_dump()))
        return {"blob": ref}, hashed

    def _blob(self, data: bytes) -> tuple[str, bytes]:
        hashed = digest(data)
        if hashed not in self._blobs:
            self._blobs.add(hashed)
            self._writer.write(Kind.BLOB, f"blobs/{hashed.hex()}", data)
        return f"sha256:{hashed.hex()}", hashed

    def _read_table(self) -> PieceTable:
        try:
            stored = self._writer.records.read(self._prefix + PIECES)
        except OSError:
            stored = b""
        return PieceTable(self._log, stored)

    def _append(self, stream: str, record: dict[str, Any]) -> None:
        self._writer.write(Kind.AUDIT, self._prefix + stream, dump(record) + b"\n")
