"""Cutting a workspace into parts, and storing those that changed. It blocks.

A session takes another's part only if it holds exactly what the session would have read from the
workspace itself. So nothing of one session reaches another, or outlives it there.
"""

import json
import stat
import time
import zlib
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Literal

from .git import Git, blob_id
from .known import digest
from .stamps import Stamp, is_settled, read_whole
from .store import Writer
from .unsaved import trace_of

# A changed file has its part stored again, and a new session makes a link for each part.
PART_BYTES = 1 << 15
MAX_PARTS = 4096
NOTES_IN_A_PART = 64
_ROW_BYTES = 100

Kind = Literal["file", "link", "folder"]
Group = list[tuple[str, Stamp]]
Row = tuple[str, Kind, int, str, int]
"""A path, its kind, mode and blob, and how many bytes of the part's contents are its."""


def cut_files(stamps: dict[str, Stamp], total_bytes: int) -> Iterator[Group]:
    """Whether a part ends at a file depends on that file alone, so a change leaves the other parts."""
    average = max(PART_BYTES, 1 << ((total_bytes + _ROW_BYTES * len(stamps)) // MAX_PARTS).bit_length())
    group: Group = []
    for item in stamps.items():
        weight = item[1][1] + _ROW_BYTES
        if weight >= average and group:  # a large file is not stored again for its neighbours' sake
            yield group
            group = []
        group.append(item)
        if zlib.crc32(item[0].encode(errors="replace")) % average < weight:
            yield group
            group = []
    if group:
        yield group


def cut_notes(stamps: dict[str, Stamp]) -> Iterator[Group]:
    group: Group = []
    for item in stamps.items():
        group.append(item)
        if zlib.crc32(item[0].encode(errors="replace")) % NOTES_IN_A_PART == 0:
            yield group
            group = []
    if group:
        yield group


def read_files(root: Path, group: Group) -> tuple[list[Row], list[bytes]]:
    """A part's head and contents. A file that cannot be read has no row."""
    rows: list[Row] = []
    contents, prefix = [], f"{root}/"
    for path, stamp in group:
        mode = stamp[0]
        if stat.S_ISDIR(mode):
            rows.append((path, "folder", stat.S_IMODE(mode), "", 0))
            continue
        try:
            data = read_whole(prefix + path, stamp)
        except OSError:
            continue
        if stat.S_ISLNK(mode):
            rows.append((path, "link", 0, blob_id(data), len(data)))
        else:
            rows.append((path, "file", stat.S_IMODE(mode), blob_id(data), len(data)))
        contents.append(data)
    return rows, contents


class PartSaver:
    """Make it before the stamps are taken."""

    def __init__(self, git: Git, root: Path, writer: Writer, known: dict[str, str]) -> None:
        self._git, self._root, self._writer, self._known = git, root, writer, known
        self._started_ns = time.time_ns()
        self.parts: dict[str, str] = {}
        """As `Known.parts`."""
        self.unread: set[str] = set()

    def files(self, group: Group) -> str:
        """Returns the part's id."""

        def store() -> str:
            rows, contents = read_files(self._root, group)
            self.unread |= {path for path, _ in group} - {row[0] for row in rows}
            return self._writer.add(json.dumps(rows).encode(), contents)

        return self._save(digest(group), group, store)

    def notes(self, group: Group, secrets: Container[str], rules: str) -> str:
        """The same for unsaved paths. `rules` is a digest of what makes one a secret."""

        def store() -> str:
            traces = {path: trace_of(self._root, path, stamp, secrets) for path, stamp in group}
            return self._writer.add(json.dumps(traces).encode())

        return self._save(digest(group, rules), group, store)

    def _save(self, key: str, group: Group, store: Callable[[], str]) -> str:
        id = self._known.get(key)
        if not (id and self._writer.hold(id)):
            self._git.time_left()
            id = store()
            if any(path in self.unread or not is_settled(stamp, self._started_ns) for path, stamp in group):
                return id
        self.parts[key] = id
        return id
