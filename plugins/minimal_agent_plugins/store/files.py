"""The file store: private to the user, ignored by git, and locked across processes."""

import errno
import json
import os
import secrets
import shutil
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from minimal_agent import SessionBusyError
from minimal_agent.plugins import owner_key
from minimal_agent.session import (
    IN_STORE_FILE,
    LOCK_FILE,
    DirectoryReader,
    Lease,
    Records,
    SessionNotFoundError,
    Store,
    whole_lines,
)
from minimal_agent_plugins._shared.files import replace_file

# Long enough to outlast a reader that only asks whether the lock is held.
LOCK_PATIENCE = 0.05
_BLOCK = 1 << 16
TRASH_FOLDER = ".deleted-sessions"
OWNERS_FOLDER = ".owners"
"""Has a folder for each owner, with an empty file for each of their sessions."""


class FileStore(Store):
    def create(self, base_dir: Path, session_id: str) -> Records:
        make_private_folder(base_dir)
        folder = base_dir / session_id
        folder.mkdir(mode=0o700)
        (folder / ".gitignore").write_text("*\n")
        for stream in ("messages.jsonl", "calls.jsonl"):
            (folder / stream).touch(mode=0o600)
        return FileRecords(folder)

    def open(self, base_dir: Path, session_id: str) -> Records:
        return FileRecords(base_dir / session_id)

    def ids(self, base_dir: Path) -> list[str]:
        if not base_dir.is_dir():
            return []
        return [
            entry.name for entry in os.scandir(base_dir) if entry.is_dir() and not entry.name.startswith(".")
        ]

    def documents(self, base_dir: Path, name: str) -> Mapping[str, bytes]:
        found = {}
        for each in self.ids(base_dir):
            try:
                with open(f"{base_dir}/{each}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                    found[each] = file.readall()
            except FileNotFoundError:
                found[each] = b""
            except OSError:  # reading it by itself reports that
                continue
        return found

    def revisions(self, base_dir: Path, ids: Sequence[str], names: Sequence[str]) -> Mapping[str, Hashable]:
        # A document is replaced by a rename, which changes its folder's time.
        times = {}
        for each in ids:
            with suppress(FileNotFoundError):
                times[each] = os.stat(f"{base_dir}/{each}").st_mtime_ns  # noqa: PTH116
        return times

    def index_owner(self, base_dir: Path, session_id: str, owner: str) -> None:
        index = base_dir / OWNERS_FOLDER / owner_key(owner)
        while True:
            make_private_folder(index)
            with suppress(FileNotFoundError):  # the owner's last session was deleted just now
                (index / session_id).touch(mode=0o600)
                break
        if not (ignore := index.parent / ".gitignore").exists():
            ignore.write_text("*\n")

    def unindex_owner(self, base_dir: Path, session_id: str, owner: str) -> None:
        index = base_dir / OWNERS_FOLDER / owner_key(owner)
        (index / session_id).unlink(missing_ok=True)
        with suppress(OSError):  # it has others
            index.rmdir()

    def owned(self, base_dir: Path, owner: str) -> Mapping[str, bytes]:
        return {entry.name: b"" for entry in (base_dir / OWNERS_FOLDER / owner_key(owner)).glob("[!.]*")}

    def delete(self, base_dir: Path, session_id: str) -> None:
        owner = _owner_of(base_dir / session_id)
        self._delete_records(base_dir, session_id)
        if owner:
            self.unindex_owner(base_dir, session_id, owner)

    def _delete_records(self, base_dir: Path, session_id: str) -> None:
        folder = base_dir / session_id
        if folder.is_symlink():
            folder.unlink()
            return
        lease = FileRecords(folder).lease()
        try:
            # Renamed first, so that a crash cannot leave half a session under its id.
            for path in _records_in(folder) if (folder / IN_STORE_FILE).exists() else [folder]:
                move_to_trash(base_dir, path)
        finally:
            lease.release()
        empty_trash(base_dir)


class FileRecords(DirectoryReader, Records):
    def annotate(self, document: str, data: bytes) -> None:
        path = self.directory / document
        if path.parent != self.directory:
            path.parent.mkdir(mode=0o700, exist_ok=True)
        replace_file(path, data, 0o600)

    def lease(self) -> Lease:
        return FileLease(self.directory)


class FileLease(Lease):
    appends_quickly = True

    def __init__(self, folder: Path) -> None:
        from filelock import FileLock, Timeout

        if not folder.is_dir():
            raise SessionNotFoundError(f"Session {folder.name} was deleted.")
        self._folder = folder
        self._named: set[str] = set()
        self._lock = FileLock(folder / LOCK_FILE, mode=0o600, thread_local=False)
        try:
            self._lock.acquire(timeout=LOCK_PATIENCE, poll_interval=0.005)
        except Timeout:
            raise SessionBusyError(folder.name) from None

    def mend(self, stream: str) -> int:
        with _closing(self._open(stream)) as file:
            size = start = os.fstat(file).st_size
            if not size or os.pread(file, 1, size - 1) == b"\n":
                return size
            while start and b"\n" not in os.pread(file, _BLOCK, start):
                start = max(0, start - _BLOCK)
            tail = os.pread(file, size - start, start).rpartition(b"\n")[2]
            if whole_lines(tail):
                return size + os.write(file, b"\n")
            self.put(f"{stream}.torn-{size - len(tail)}-{secrets.token_hex(2)}", tail)
            os.ftruncate(file, size - len(tail))
            return size - len(tail)

    def append(self, stream: str, data: bytes, at: int) -> None:
        file = self._open(stream)
        try:
            if os.lseek(file, 0, os.SEEK_END) != at:
                raise SessionBusyError(self._folder.name)
            try:
                _write_all(file, data)
            except OSError:
                with suppress(OSError):
                    os.ftruncate(file, at)
                raise
        finally:
            os.close(file)

    def put(self, document: str, data: bytes, *, durable: bool = True) -> None:
        temporary = self._folder / f"{document}.new"
        try:
            with _closing(self._open(f"{document}.new", os.O_WRONLY | os.O_TRUNC)) as file:
                _write_all(file, data)
                if durable:
                    os.fsync(file)
            temporary.replace(self._folder / document)
        except OSError:
            with suppress(OSError):
                temporary.unlink()
            raise

    def sync(self, streams: Iterable[str]) -> None:
        streams = list(streams)
        # A new file survives a power cut only once its folder does.
        folders = {
            str(each) for name in streams if name not in self._named for each in (*Path(name).parents, "..")
        }
        for name in (*streams, *folders):
            file = os.open(f"{self._folder}/{name}", os.O_RDONLY)
            try:
                os.fsync(file)
            finally:
                os.close(file)
        self._named.update(streams)

    def release(self) -> None:
        self._lock.release()

    def _open(self, name: str, flags: int = os.O_RDWR | os.O_APPEND) -> int:
        # Nothing stays open, so that hundreds of sessions fit the usual limit of 1,024 files.
        path = f"{self._folder}/{name}"
        try:
            return os.open(path, flags | os.O_CREAT, 0o600)
        except FileNotFoundError:
            if not self._folder.is_dir():
                raise
        make_private_folder(Path(path).parent)
        return os.open(path, flags | os.O_CREAT, 0o600)


@contextmanager
def _closing(file: int) -> Iterator[int]:
    try:
        yield file
    finally:
        os.close(file)


def _owner_of(folder: Path) -> str | None:
    with suppress(OSError, ValueError):
        match json.loads((folder / "session.json").read_bytes()):
            case {"owner": str(owner)}:
                return owner
    return None


def _records_in(folder: Path) -> list[Path]:
    """Without what a copy in another store still uses. What makes the folder a session comes first."""
    first = {"session.json": 0, "messages.jsonl": 1}
    paths = sorted(folder.iterdir(), key=lambda path: first.get(path.name, 2))
    return [path for path in paths if path.name not in ("state", ".gitignore", IN_STORE_FILE, LOCK_FILE)]


def move_to_trash(base_dir: Path, path: Path) -> None:
    while os.path.lexists(path):
        with suppress(FileExistsError):
            (base_dir / TRASH_FOLDER).mkdir(mode=0o700)
        if (base_dir / TRASH_FOLDER).is_symlink():
            raise NotADirectoryError(errno.ENOTDIR, f"{base_dir / TRASH_FOLDER} is a link")
        with suppress(FileNotFoundError):  # another deletion has just removed the trash
            path.rename(base_dir / TRASH_FOLDER / secrets.token_hex(8))
            return


def empty_trash(base_dir: Path) -> None:
    """So each deletion also finishes those that were killed."""
    trash = base_dir / TRASH_FOLDER
    if trash.is_symlink():
        return
    # Another deletion may be at it too, and remove anything first.
    with suppress(FileNotFoundError):
        for path in list(trash.iterdir()):
            while os.path.lexists(path):
                with suppress(FileNotFoundError):
                    if path.is_dir() and not path.is_symlink():
                        shutil.rmtree(path)
                    else:
                        path.unlink()
    with suppress(OSError):  # unless it has filled again
        trash.rmdir()


def make_private_folder(path: Path) -> None:
    """Its parents too, which `mkdir` would leave open to others."""
    if not path.is_dir():
        make_private_folder(path.parent)
        try:
            path.mkdir(mode=0o700, exist_ok=True)
        except FileExistsError:
            raise NotADirectoryError(errno.ENOTDIR, f"{path} is not a folder") from None


def _write_all(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
