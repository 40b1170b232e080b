"""What the file system says of a path, and reading a file as it was then. It blocks."""

import os
import stat
from operator import attrgetter

Stamp = tuple[int, int, int, int, int]
"""Mode, size, mtime, ctime and inode. A plain tuple, as there is one for every file."""

stamp_of: "attrgetter[Stamp]" = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_SECOND = 1_000_000_000


def is_settled(stamp: Stamp, now_ns: int) -> bool:
    """Whether any later change will show. One within the same tick of the disk's clock keeps the times."""
    _, _, mtime, ctime, _ = stamp
    tick = _SECOND // 10 if mtime % _SECOND or ctime % _SECOND else 2 * _SECOND
    return max(mtime, ctime) < now_ns - tick


def stamps_in(folder: str) -> dict[str, Stamp]:
    """Of what is in a folder, in the order of the names."""
    found = {}
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in sorted(os.listdir(handle)):  # noqa: PTH208
            try:
                found[name] = stamp_of(os.lstat(name, dir_fd=handle))
            except FileNotFoundError:
                continue
    finally:
        os.close(handle)
    return found


def read_start(file: str, mode: int, length: int) -> bytes:
    """Of a file's content, or of a link's target."""
    if stat.S_ISLNK(mode):
        return os.readlink(os.fsencode(file))[:length]  # noqa: PTH115
    handle = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        data = b""
        while len(data) < length and (more := os.read(handle, length - len(data))):
            data += more
        return data
    finally:
        os.close(handle)


def read_whole(file: str, stamp: Stamp) -> bytes:
    mode, size = stamp[:2]
    if stat.S_ISLNK(mode):  # on some file systems, its size is not its target's length
        return os.readlink(os.fsencode(file))  # noqa: PTH115
    data = read_start(file, mode, size + 1)
    if len(data) != size:
        raise OSError("It is being written.")
    return data
