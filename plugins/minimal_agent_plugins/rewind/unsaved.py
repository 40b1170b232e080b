"""An inventory of what a snapshot leaves out, so that it can be recognised in another place. It blocks."""

import os
import stat
import zlib
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from attrs import Factory, define

from minimal_agent_plugins._shared.paths import enclosing

from .excluded import RECORDS, SECRETS, is_generated, is_managed, off_limits
from .stamps import Stamp, read_start, stamp_of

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

    @classmethod
    def of(cls, stamp: Stamp) -> "Fingerprint":
        mode, size, mtime_ns, _, inode = stamp
        return cls(stat.S_ISDIR(mode), stat.S_IMODE(mode), inode, size, mtime_ns)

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


def list_unsaved(root: Path, reasons: dict[str, str]) -> tuple[dict[str, Stamp], list[str]]:
    """As `walk`, for the paths that were left out for these reasons."""
    records = {path for path, reason in reasons.items() if reason == RECORDS}
    # Dependencies and repositories are huge, and must not use up the room of the user's own files.
    bulk = {path for path in reasons if is_generated(path) or is_managed(path)}
    own, own_unlisted = walk(root, reasons.keys() - bulk, MAX_LISTED, records.__contains__)
    others, others_unlisted = walk(root, bulk, MAX_LISTED_GENERATED, records.__contains__)
    return own | others, own_unlisted + others_unlisted


def trace_of(root: Path, path: str, stamp: Stamp, secrets: Container[str]) -> Fingerprint:
    """With a checksum, unless it is a secret, or in one of `secrets`."""
    trace, file = Fingerprint.of(stamp), f"{root}/{path}"
    if trace.folder or enclosing(path, secrets) or off_limits(file, False) == SECRETS:
        return trace
    return trace._replace(checksum=checksum(file, trace.size))


def walk(
    root: Path, tops: Collection[str], limit: int, skip: Callable[[str], bool]
) -> tuple[dict[str, Stamp], list[str]]:
    """These paths and up to `limit` below them, shallow ones first; and the folders that were cut short."""
    stamps: dict[str, Stamp] = {}
    unlisted: list[str] = []
    folders: deque[str] = deque()
    prefix = f"{root}/"

    def add(paths: Iterable[str]) -> None:
        for path in sorted(paths):
            try:
                stamps[path] = stamp = stamp_of(os.lstat(prefix + path))
            except OSError:
                continue
            if stat.S_ISDIR(stamp[0]) and not skip(path):
                folders.append(path)

    add(tops)
    while folders:
        folder, room = folders.popleft(), max(limit + len(tops) - len(stamps), 0)
        try:
            with os.scandir(prefix + folder) as children:
                names = [child.name for child in islice(children, room + 1)]
        except OSError:
            unlisted.append(folder)
            continue
        if len(names) > room:
            unlisted.append(folder)
        add(f"{folder}/{name}" for name in names[:room])
    return stamps, unlisted


def fingerprint_of(file: str) -> Fingerprint | None:
    try:
        return Fingerprint.of(stamp_of(os.lstat(file)))
    except OSError:
        return None


def checksum(file: str, size: int) -> int | None:
    """Of the start of a file or link that has, or once had, this size."""
    with suppress(OSError):
        mode = os.lstat(file).st_mode
        if stat.S_ISLNK(mode) or stat.S_ISREG(mode):
            return zlib.crc32(read_start(file, mode, min(size, SAMPLE_BYTES)))
    return None
