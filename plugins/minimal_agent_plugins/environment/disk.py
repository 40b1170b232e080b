"""Blocking reads and writes of paths that the rules have located."""

import os
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import within

from .api import Entry, Kind

# Makes comparing and replacing one step for all the sessions of this process.
_replacing = threading.Lock()


def entry(shown: str, status: os.stat_result) -> Entry:
    mode = status.st_mode
    kind: Kind = "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else "special"
    return Entry(shown, kind, status.st_size, status.st_mtime)


@contextmanager
def _parent(home: str, real: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Open a path's folder step by step, so that a link swapped in since the check is not followed."""
    *folders, name = real[len(home) :].strip("/").split("/")
    current = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in folders:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=current)
            above = current
            current = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            os.close(above)
        yield current, name or "."
    finally:
        os.close(current)


def _read(folder: int, name: str, start: int, size: int) -> tuple[os.stat_result, bytes]:
    # O_NONBLOCK, because opening a pipe would wait for its other end.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{name} is not a regular file.")
        # Asking for more than there is would allocate it all.
        data, wanted = b"", min(size, status.st_size - start)
        while len(data) < wanted and (more := os.pread(descriptor, wanted - len(data), start + len(data))):
            data += more
        return status, data
    finally:
        os.close(descriptor)


def read(home: str, real: str, start: int, size: int) -> bytes:
    with _parent(home, real) as (folder, name):
        return _read(folder, name, start, size)[1]


def heads(home: str, real: str, names: Iterable[str], size: int) -> Iterator[tuple[str, bytes]]:
    """The start of each regular file of those names in one folder, if it can be read."""
    with _parent(home, f"{real}/.") as (folder, _):
        for name in names:
            with suppress(OSError, ToolError, ValueError):
                yield name, _read(folder, name, 0, size)[1]


def head(real: str, size: int, workspace: str) -> bytes | None:
    """The start of a regular file, if it can be read. In the workspace, no link on the way is followed."""
    home = workspace if within(real, workspace) else real.rpartition("/")[0] or "/"
    try:
        return read(home, real, 0, size)
    except (OSError, ToolError):
        return None


def stamp(status: os.stat_result) -> tuple[int, int] | None:
    """Differs after any change. None while a second one could fall in the same tick of the disk's clock."""
    tick = 0.05 if status.st_ctime_ns % 10**9 else 2
    return (status.st_ino, status.st_ctime_ns) if time.time() - status.st_ctime > tick else None


def write(home: str, real: str, data: bytes, replacing: bytes | None) -> None:
    with _parent(home, real, create=True) as (folder, name):
        draft = f".minimal_agent-{os.urandom(6).hex()}.tmp"
        mode = 0o666 if replacing is None else 0o600
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
                with _replacing:
                    if old := _unchanged(folder, name, replacing):
                        with suppress(OSError):  # only root can give a file away
                            os.fchown(descriptor, old.st_uid, old.st_gid)
                        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _unchanged(folder: int, name: str, expected: bytes | None) -> os.stat_result | None:
    try:
        status, found = _read(folder, name, 0, len(expected or b"") + 1)
    except FileNotFoundError:
        status, found = None, None
    if found != expected:
        raise ToolError(f"{name} changed while it was being written, and was left alone. Read it again.")
    # A rename needs no right to the file, so it would get past this.
    if status and not (status.st_mode & 0o222 and os.access(name, os.W_OK, dir_fd=folder)):
        raise ToolError(f"{name} is read-only, and was left alone.")
    return status
