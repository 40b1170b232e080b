"""Writing one session. A batch is one statement, which is fenced and durable when it returns."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from minimal_agent import MinimalAgentError, SessionBusyError
from minimal_agent.errors import UnavailableError
from minimal_agent.session import Lease
from minimal_agent_plugins._shared.files import replace_file
from minimal_agent_plugins._shared.log import log

from .database import Connection, storable

if TYPE_CHECKING:
    from .store import PostgresRecords

_SIZES = """
SELECT array(SELECT stream_size(key, name) FROM unnest(%s::text[]) name)
FROM sessions WHERE key = %s AND epoch = %s AND holder IS NOT NULL"""
_WRITE = "SELECT write_chunks(%s, %s, %s::text[], %s::bigint[], %b::bytea[], %s)"
STATEMENT_BYTES = 16 << 20
TRANSCRIPT = "messages.jsonl"


class LeaseLostError(MinimalAgentError):
    def __init__(self, session_id: str) -> None:
        super().__init__(f"another process took session {session_id} over, or deleted it")


class Write(NamedTuple):
    name: str
    at: int | None
    """None replaces a document."""
    data: bytes


class Unsent:
    """Writes of one lease that PostgreSQL could not take, kept in the session's folder.

    Only the very next lease may send them: after that, the session has moved on.
    """

    def __init__(self, folder: Path, key: int, epoch: int) -> None:
        self._path = folder / f"unsent-{key}-{epoch}.json"

    def save(self, writes: list[Write]) -> None:
        rows = [(name, at, b64encode(data).decode()) for name, at, data in writes]
        replace_file(self._path, json.dumps(rows).encode())

    def load(self) -> list[Write]:
        try:
            rows = json.loads(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [Write(name, at, b64decode(data)) for name, at, data in rows]

    def discard(self) -> None:
        if self._path.exists():  # a read-only disk refuses even to unlink what is not there
            self._path.unlink(missing_ok=True)


class PostgresLease(Lease):
    def __init__(self, records: "PostgresRecords", epoch: int, token: int) -> None:
        self.epoch = epoch
        self._records = records
        self._key = records.key()
        self._token = token
        self._sizes: dict[str, int] = {}
        self._released = False
        self._unsent: Unsent | None = None
        self._kept_back: list[Write] | None = None
        records.patience = records.database.link.restart_seconds

    def send_what_was_left(self) -> None:
        """Store what the last holder could not, such as the result of a tool that ran during an outage."""
        left = Unsent(self._records.directory, self._key, self.epoch - 1)
        if writes := left.load():
            self._send(writes, again=True)
            left.discard()

    def mend(self, stream: str) -> int:
        # An append is all or nothing, so no tail is ever torn.
        if stream not in self._sizes:
            # The transcript's too, so that a tool's result has its place even if the server is gone by then.
            streams = [stream, str(PurePosixPath(stream).with_name(TRANSCRIPT))]
            self._sizes = dict(zip(streams, self._stored_sizes(streams), strict=True)) | self._sizes
        return self._sizes[stream]

    def append(self, stream: str, data: bytes, at: int) -> None:
        if data or self._sizes.get(stream) != at:
            self._write(Write(stream, at, data))

    def put(self, document: str, data: bytes, *, durable: bool = True) -> None:
        self._write(Write(document, None, data))

    @contextmanager
    def together(self) -> Iterator[None]:
        writes: list[Write] = []
        self._kept_back = writes
        try:
            yield
        finally:
            self._kept_back = None
        self._send(writes)

    def sync(self, streams: Iterable[str]) -> None:
        # Writes are durable already. But a failover to a replica that was behind loses them.
        names = [name for name in streams if name in self._sizes]
        if self._stored_sizes(names) != [self._sizes[name] for name in names]:
            raise MinimalAgentError("PostgreSQL has lost writes that it had confirmed")

    def release(self) -> None:
        if not self._released:
            self._released, self._records.patience = True, 2
            self._records.database.link.releases.add(self._key, self._token)

    def _stored_sizes(self, streams: list[str]) -> list[int]:
        arguments = list(map(storable, streams)), self._key, self.epoch
        sizes: list[int] = self._ask(_SIZES, lambda again: arguments, self._records.patience)
        return sizes

    def _write(self, write: Write) -> None:
        if self._kept_back is None:
            self._send([write])
        else:
            self._kept_back.append(write)

    def _send(self, writes: list[Write], *, again: bool = False) -> None:
        """Before it waits for the server, it puts the writes where they outlast this process."""
        patience = self._records.patience
        try:
            self._send_now(writes, again, patience=0)
        except UnavailableError:
            self._unsent = Unsent(self._records.directory, self._key, self.epoch)
            try:
                self._records.ensure_folder()
                self._unsent.save(writes)
            except OSError as error:
                log.warning("Unsent records are only in memory: %s", error)
            self._send_now(writes, True, patience)
        if self._unsent:
            self._unsent.discard()
            self._unsent = None

    def _send_now(self, writes: list[Write], again: bool, patience: float) -> None:
        start = size = 0
        for end, write in enumerate(writes, 1):
            size += len(write.data)
            if size >= STATEMENT_BYTES or end == len(writes):
                self._send_statement(writes[start:end], again, patience)
                start, size = end, 0

    def _send_statement(self, writes: list[Write], again: bool, patience: float) -> None:
        from psycopg.errors import RaiseException

        for write in writes:
            self._sizes.pop(write.name, None)
        columns = [storable(w.name) for w in writes], [w.at for w in writes], [w.data for w in writes]
        try:
            self._ask(_WRITE, lambda retry: (self._key, self.epoch, *columns, again or retry), patience)
        except RaiseException:
            raise SessionBusyError(self._records.session_id) from None
        self._sizes |= {name: at + len(data) for name, at, data in writes if at is not None}

    def _ask(self, statement: str, arguments: Callable[[bool], tuple[object, ...]], patience: float) -> Any:
        records, attempts = self._records, count()

        def work(db: Connection) -> Any:
            return db.execute(statement, arguments(next(attempts) > 0)).fetchone()

        try:
            row = None if self._released else records.database.run(work, patience=patience)
        except UnavailableError:
            records.patience = 0  # the rest of the batch need not each wait as long
            raise
        if row is None or row[0] is False:
            raise LeaseLostError(records.session_id)
        records.patience = records.database.link.restart_seconds
        return row[0]
