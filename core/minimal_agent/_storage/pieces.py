"""The bytes that went over the wire, each piece stored once.

A new piece is nearly always a message in the provider's spelling. So new pieces are compressed
against the transcript's newest lines, which leaves little more than the difference.
"""

import zlib
from base64 import b64encode
from collections.abc import Sequence
from functools import partial
from typing import Any

from .._values.codec import digest, dump, load, whole_lines
from .allowance import QUICK_BYTES
from .log import Log
from .writer import Data

PIECES = "pieces.jsonl"
_WINDOW = 32768


class PieceTable:
    def __init__(self, log: Log, stored: bytes) -> None:
        self.log = log
        self._numbers: dict[str, int] = {}
        self._count = 0
        self._new: list[tuple[str, bytes]] = []
        for batch in filter(None, map(load, whole_lines(stored))):
            try:
                numbers = {name: number for number, name in enumerate(batch["ids"], batch["first"])}
                self._count = max(self._count, batch["first"] + len(batch["ids"]))
                # Pieces that lean on a line that was damaged since are stored again.
                if batch["like"][2] == _fingerprint(log.digests[lines_like(batch)]):
                    self._numbers |= numbers
            except (LookupError, TypeError, ValueError):
                continue

    def locate(self, piece: bytes) -> tuple[int, bytes]:
        full = digest(piece)
        name = _short(full)
        if name not in self._numbers:
            self._numbers[name] = self._count
            self._count += 1
            self._new.append((name, piece))
        return self._numbers[name], full

    def take_new(self) -> Data | None:
        """The line for the pieces first seen since the last one. A large one is left to a thread to make."""
        if not self._new:
            return None
        new, self._new, log = self._new, [], self.log
        lines, end = list(log.fresh), len(log.lines)
        log.fresh.clear()
        start = end - len(lines)
        batch = {
            "first": self._count - len(new),
            "ids": [name for name, _ in new],
            "sizes": [len(piece) for _, piece in new],
            "like": [start, end - start, _fingerprint(log.digests[start:end])],
        }
        pieces = [piece for _, piece in new]
        make_line = partial(_packed_line, batch, pieces, lines)
        return make_line() if sum(map(len, pieces)) < QUICK_BYTES else make_line


def _packed_line(batch: dict[str, Any], pieces: list[bytes], lines: list[bytes]) -> bytes:
    packer = zlib.compressobj(1, wbits=-15, memLevel=5, zdict=dictionary_of(lines))
    packed = packer.compress(b"".join(pieces)) + packer.flush()
    # Base64 needs no escapes, and the JSON encoder would hold the interpreter while it looked for some.
    return b'%b,"z":"%b"}\n' % (dump(batch)[:-1], b64encode(packed))


def lines_like(batch: dict[str, Any]) -> slice:
    start, count, _ = batch["like"]
    return slice(start, start + count)


def dictionary_of(lines: Sequence[bytes]) -> bytes:
    return b"".join(line[-_WINDOW:] for line in lines)[-_WINDOW:]


def _fingerprint(digests: Sequence[bytes]) -> str:
    return _short(digest(b"".join(digests)))[:8]


def _short(full: bytes) -> str:
    return b64encode(full[:12]).decode()
