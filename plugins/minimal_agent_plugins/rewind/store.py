"""The files that hold a session's snapshots. It blocks.

Each has a head, whose hash is its name, and then the contents that the head lists. It never changes,
so sessions share one by a hard link. The file system then counts who holds it, and frees it with the
last of them, however that session is removed. No session needs another's folder, or a lock on it.
"""

import gzip
import os
import tempfile
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from .git import Git, blob_id

FOLDER = "parts"
_DRAFT = "draft-"
_WRITERS = 4

Place = tuple[str, int, int]
"""The part that has a blob, where among its contents that starts, and its size."""


class Store:
    def __init__(self, git: Git) -> None:
        self._git, self._folder = git, f"{git.directory}/{FOLDER}"

    def has(self, id: str) -> bool:
        return id.isalnum() and os.path.isfile(f"{self._folder}/{id}")  # noqa: PTH113

    def head(self, id: str) -> bytes:
        return self._read(id, whole=False)[0]

    @contextmanager
    def reading(self, ids: Iterable[str], places: Mapping[str, Place]) -> Iterator[Callable[[str], bytes]]:
        """Gives a function that returns these blobs, all of which are first found to be whole."""
        found: dict[str, tuple[int, int]] = {}
        with tempfile.TemporaryFile(dir=self._git.directory) as stream:
            for id, data in self._blobs(set(ids), places):
                if blob_id(data) != id:
                    raise self._git.damaged()
                found[id] = len(data), stream.tell()
                stream.write(data)
            stream.flush()
            yield lambda id: os.pread(stream.fileno(), *found[id])

    def _blobs(self, ids: set[str], places: Mapping[str, Place]) -> Iterator[tuple[str, bytes]]:
        by_part, in_git = defaultdict[str, list[str]](list), []
        for id in ids:
            if id in places:
                by_part[places[id][0]].append(id)
            elif self.has(id):
                yield id, self.head(id)
            else:
                in_git.append(id)
        for part, inside in by_part.items():
            contents = self._read(part, whole=True)[1]
            for id in inside:
                _, start, size = places[id]
                yield id, contents[start : start + size]
        yield from self._git.blobs(in_git)

    def _read(self, id: str, whole: bool) -> tuple[bytes, bytes]:
        self._git.time_left()
        if not self.has(id):
            raise self._git.damaged()
        file = f"{self._folder}/{id}"
        with suppress(gzip.BadGzipFile, EOFError, ValueError, zlib.error), gzip.open(file) as stream:
            head = stream.read(int(stream.readline(20)))
            if blob_id(head) == id:
                return head, stream.read() if whole else b""
        Path(file).replace(f"{self._folder}/damaged-{id}")  # so that the next snapshot stores it anew
        raise self._git.damaged()


class Writer:
    """Adds to a store. All of it is on disk once the block is left. One at a time for each session."""

    def __init__(self, directory: Path, lender: Path | None = None) -> None:
        """`lender` is another session's directory, whose files are linked rather than written again."""
        self._folder, self._lender = f"{directory}/{FOLDER}", lender and f"{lender}/{FOLDER}"
        self._pool = ThreadPoolExecutor(_WRITERS, "snapshot")
        self._writing: deque[Future[None]] = deque()
        self._held: set[str] = set()

    def __enter__(self) -> "Writer":
        Path(self._folder).mkdir(mode=0o700, exist_ok=True)
        self._held = set(os.listdir(self._folder))  # noqa: PTH208
        for name in self._held:
            if name.startswith(_DRAFT):
                Path(self._folder, name).unlink()
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        for each in self._writing:
            each.result()
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def hold(self, id: str) -> bool:
        """Whether the session has this file, or now shares it. Ask only for one that it needs all of."""
        if id not in self._held and self._lender and id.isalnum():
            with suppress(OSError):  # the lender lacks it, or was deleted, or the disk has no hard links
                os.link(f"{self._lender}/{id}", f"{self._folder}/{id}")
                self._held.add(id)
        return id in self._held

    def add(self, head: bytes, contents: Sequence[bytes] = ()) -> str:
        """Returns its id."""
        id = blob_id(head)
        if not self.hold(id):
            self._held.add(id)
            data = b"".join([b"%d\n" % len(head), head, *contents])
            self._writing.append(self._pool.submit(self._write, id, data))
            if len(self._writing) > 2 * _WRITERS:
                self._writing.popleft().result()
        return id

    def _write(self, id: str, data: bytes) -> None:
        draft = Path(self._folder, _DRAFT + id)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "wb") as stream:  # noqa: PTH123
            stream.write(gzip.compress(data, 1, mtime=0))
            stream.flush()
            os.fsync(stream.fileno())  # before it has its name, by which others trust it
        draft.rename(f"{self._folder}/{id}")
