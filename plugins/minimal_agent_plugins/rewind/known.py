"""What the last snapshot of a workspace worked out, so that the next need not. Losing it costs only time."""

import hashlib
import json
import marshal
import os
import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import Factory, define

MAX_SESSIONS_TRIED = 2000
MAX_SESSIONS_COMPARED = 5


def digest(*values: Any) -> str:
    """Of plain values. In this version of marshal, equal ones give equal bytes."""
    return hashlib.sha1(marshal.dumps(values, 2), usedforsecurity=False).hexdigest()[:20]


@define
class Known:
    """Each key is a digest of all that its value depends on, so any session can use another's."""

    names: dict[str, dict[str, str]] = Factory(dict)
    """For a folder, the names in it that a rule excludes, each with the reason."""
    parts: dict[str, str] = Factory(dict)
    """For some paths and their stamps, the part that holds them."""

    @property
    def count(self) -> int:
        return len(self.names) + len(self.parts)

    @classmethod
    def read(cls, file: Path) -> "Known":
        with suppress(OSError, ValueError, zlib.error):
            match json.loads(zlib.decompress(file.read_bytes())):
                case [dict(names), dict(parts)]:
                    return cls(names, parts)
        return cls()

    def write(self, file: Path) -> None:
        draft = file.with_name("known.new")
        draft.write_bytes(zlib.compress(json.dumps([self.names, self.parts]).encode(), 1))
        draft.replace(file)


def latest_among(sessions: str, inside: str) -> Path | None:
    """Of the newest sessions that have a file at this path in their folder, the one written last."""
    try:
        # An id starts with its time, unless a program chose it.
        ids = sorted(os.listdir(sessions), reverse=True)[:MAX_SESSIONS_TRIED]  # noqa: PTH208
        files = (f"{sessions}/{id}/{inside}" for id in ids)
        found = islice((file for file in files if os.access(file, os.R_OK)), MAX_SESSIONS_COMPARED)
        return max(map(Path, found), key=lambda file: file.stat().st_mtime_ns, default=None)
    except OSError:  # they are not in files, or that one was deleted just now
        return None
