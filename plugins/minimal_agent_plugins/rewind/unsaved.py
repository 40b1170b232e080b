"""An inventory of what a snapshot leaves out, so that it can be recognised in another place. It blocks."""

import os
import stat
import time
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from attrs import Factory, define

from minimal_agent_plugins._shared.paths import enclosing

from .excluded import RECORDS, SECRETS, is_generated, is_managed, off_limits

MAX_LISTED = 10_000
MAX_LISTED_GENERATED = 2_000
SAMPLE_BYTES = 4096


class Fingerprint(NamedTuple):
    """What tells one file or folder from another, without its content."""

    folder: bool
    mode: int
    inode: int
    size: int
    mtime_ns: int
    checksum: int | None = None
    """Of its first bytes. A secret has none."""

    def same_as(self, other: "Fingerprint") -> bool:
        """Whether it is the same file, unedited. The inode alone does not tell, as they are reused."""
        mine = self.folder, self.inode, self.size, self.mtime_ns
        return mine == (other.folder, other.inode, other.size, other.mtime_ns)


@define
class Inventory:
    traces: dict[str, Fingerprint] = Factory(dict)
    unlisted: list[str] = Factory(list)
    """Folders that may hold more than `traces` has."""
    time_ns: int = 0
    """When it was made, if any folder is unlisted."""


def take_inventory(root: Path, reasons: dict[str, str], check_time: Callable[[], object]) -> Inventory:
    """Lists the paths that were left out for these reasons, and what is below them."""
    records = {path for path, reason in reasons.items() if reason == RECORDS}
    secrets = {path for path, reason in reasons.items() if reason == SECRETS}
    # Dependencies and repositories are huge, and must not use up the room of the user's own files.
    bulk = {path for path in reasons if is_generated(path) or is_managed(path)}
    found = Inventory()
    for tops, limit in ((reasons.keys() - bulk, MAX_LISTED), (bulk, MAX_LISTED_GENERATED)):
        traces, unlisted = walk(root, tops, limit, records.__contains__)
        found.unlisted += unlisted
        for path, trace in traces.items():
            check_time()
            if trace.folder or enclosing(path, secrets) or off_limits(f"{root}/{path}", False) == SECRETS:
                found.traces[path] = trace
            else:
                found.traces[path] = trace._replace(checksum=checksum(f"{root}/{path}", trace.size))
    found.time_ns = time.time_ns() if found.unlisted else 0
    return found


def walk(
    root: Path, tops: Collection[str], limit: int, skip: Callable[[str], bool]
) -> tuple[dict[str, Fingerprint], list[str]]:
    """These paths and up to `limit` below them, shallow ones first; and the folders that were cut short."""
    traces: dict[str, Fingerprint] = {}
    unlisted: list[str] = []
    folders: deque[str] = deque()

    def add(paths: Iterable[str]) -> None:
        for path in sorted(paths):
            if trace := fingerprint_of(f"{root}/{path}"):
                traces[path] = trace
                if trace.folder and not skip(path):
                    folders.append(path)

    add(tops)
    while folders:
        folder, room = folders.popleft(), max(limit + len(tops) - len(traces), 0)
        try:
            with os.scandir(root / folder) as children:
                names = [child.name for child in islice(children, room + 1)]
        except OSError:
            unlisted.append(folder)
            continue
        if len(names) > room:
            unlisted.append(folder)
        add(f"{folder}/{name}" for name in names[:room])
    return traces, unlisted


def fingerprint_of(file: str) -> Fingerprint | None:
    try:
        info = os.lstat(file)
    except OSError:
        return None
    is_folder = stat.S_ISDIR(info.st_mode)
    return Fingerprint(is_folder, stat.S_IMODE(info.st_mode), info.st_ino, info.st_size, info.st_mtime_ns)


def checksum(file: str, size: int) -> int | None:
    """Of the start of a file or link that has, or once had, this size."""
    with suppress(OSError):
        mode = os.lstat(file).st_mode
        if stat.S_ISLNK(mode) or stat.S_ISREG(mode):
            return zlib.crc32(read_start(file, mode, min(size, SAMPLE_BYTES)))
    return None


def read_start(file: str, mode: int, length: int) -> bytes:
    """Of a file's content, or of a link's target."""
    if stat.S_ISLNK(mode):
        return os.readlink(os.fsencode(file))[:length]  # noqa: PTH115
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:  # noqa: PTH123
        return stream.read(length)
