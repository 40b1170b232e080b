"""Where sessions are kept.

A session is a set of named streams, which only grow by whole lines, and named documents, which are
replaced whole. Names are relative paths. The calls block, and the kernel makes them off the event
loop. A failure that may pass is an `OSError`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import ClassVar

BLOBS_FOLDER = "data"


class RecordsReader(ABC):
    """Reads one session's records."""

    @abstractmethod
    def read(self, name: str, start: int = 0) -> bytes:
        """A stream from a byte offset, or a document. Empty if there is none."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """What is directly in a folder, sorted."""

    @abstractmethod
    def held(self) -> bool:
        """Whether anyone holds the lease now."""


class Lease(ABC):
    """The sole right to write a session. It ends with its holder's process."""

    appends_quickly: ClassVar[bool] = False
    """Whether a small `append` takes microseconds, so that the event loop may make it, outside `together`."""

    @abstractmethod
    def mend(self, stream: str) -> int:
        """Make a stream end on a whole line, setting a torn tail aside, and return its size."""

    @abstractmethod
    def append(self, stream: str, data: bytes, at: int) -> None:
        """Add all of `data` or none of it. Raise `SessionBusyError` if the stream's size is not `at`."""

    @abstractmethod
    def put(self, document: str, data: bytes, *, durable: bool = True) -> None:
        """Replace a document atomically."""

    def together(self) -> AbstractContextManager[None]:
        """The writes within, one to each name at most, may be kept back until it ends, and fail then."""
        return nullcontext()

    @abstractmethod
    def sync(self, streams: Iterable[str]) -> None:
        """Make these streams survive a power cut, in this order."""

    @abstractmethod
    def release(self) -> None:
        """Let another take the lease."""


class Records(RecordsReader):
    """One session's records."""

    directory: Path
    """The session's folder, which need not exist if the records are elsewhere."""
    in_memory: ClassVar[bool] = False
    """As its store's."""

    @property
    def collection(self) -> str:
        """As `Store.collection`."""
        return str(self.directory.parent)

    def state_dir(self) -> Path:
        """Make the folder for tools, wherever the records are."""
        folder = self.directory / "state"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def existing_state_dir(self) -> Path | None:
        """That folder, if it was made."""
        folder = self.directory / "state"
        return folder if folder.is_dir() else None

    def annotate(self, document: str, data: bytes) -> None:
        """Replace a document that no run writes, such as the name that a user gave the session.

        By default it takes the lease. The built-in stores need none, so that it works during a run.
        """
        lease = self.lease()
        try:
            lease.put(document, data)
        finally:
            lease.release()

    @abstractmethod
    def lease(self) -> Lease:
        """Raise `SessionBusyError` at once if another holds it."""


class Store(ABC):
    """`base_dir` names a collection of sessions."""

    lifetime: ClassVar[str] = "process"
    in_memory: ClassVar[bool] = False
    """Whether its sessions end with the process. An agent on such a store keeps nothing else on disk."""
    makes_folders: bool = True
    """If not, a session has a folder only once a tool asks for one, and `base_dir` may be read-only."""

    def collection(self, base_dir: Path) -> str:
        """What names these sessions, alike on every machine that shares them."""
        return str(base_dir)

    @abstractmethod
    def create(self, base_dir: Path, session_id: str) -> Records:
        """Raise `FileExistsError` if the id is taken."""

    @abstractmethod
    def open(self, base_dir: Path, session_id: str) -> Records:
        """Do no I/O here. A session that does not exist reads as empty."""

    @abstractmethod
    def ids(self, base_dir: Path) -> list[str]:
        """The ids of its sessions."""

    def held_ids(self, base_dir: Path) -> list[str]:
        """The ids of those whose lease is held now."""
        return [each for each in self.ids(base_dir) if self.open(base_dir, each).held()]

    def documents(self, base_dir: Path, name: str) -> Mapping[str, bytes]:
        """A document of each session, by id, if that is quicker than one by one. Any may be left out."""
        return {}

    def revisions(self, base_dir: Path, ids: Sequence[str], names: Sequence[str]) -> Mapping[str, Hashable]:
        """For each of these sessions, a value that changes when one of the named documents does."""
        return {each: hash(tuple(map(self.open(base_dir, each).read, names))) for each in ids}

    def index_owner(self, base_dir: Path, session_id: str, owner: str) -> None:  # noqa: B027
        """Called before a session is given an owner, for the sake of `owned`."""

    def unindex_owner(self, base_dir: Path, session_id: str, owner: str) -> None:  # noqa: B027
        """Called after a session was taken from an owner. Deleting a session does this itself."""

    def owned(self, base_dir: Path, owner: str) -> Mapping[str, bytes]:
        """The ids of an owner's sessions, and maybe of others. Each has its `session.json`, or no bytes."""
        return dict.fromkeys(self.ids(base_dir), b"") | dict(self.documents(base_dir, "session.json"))

    def on_delete(self, listener: Callable[[Path, str], None]) -> None:  # noqa: B027
        """A store that is `in_memory` calls it, on any thread, for each session that it deletes or drops."""

    @abstractmethod
    def delete(self, base_dir: Path, session_id: str) -> None:
        """Remove everything of a session. Raise `SessionBusyError` if it is held."""
