"""Undoing the two ways in which the recorder keeps its records small."""

import zlib
from base64 import b64decode
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from minimal_agent._storage.chain import Item
from minimal_agent._storage.pieces import dictionary_of, lines_like
from minimal_agent._values.codec import load, whole_lines


def expand(ranges: list[Any], limit: int) -> list[Item]:
    """`limit` bounds the numbers, since a damaged record could name any."""
    items: list[Item] = []
    for each in ranges:
        if isinstance(each, dict):
            items.append(each)
        elif 0 <= each[0] < sum(each) <= limit:
            items += range(each[0], sum(each))
        else:
            raise LookupError(f"number {sum(each) - 1}")
    return items


def read_pieces(stored: bytes, lines: Sequence[bytes]) -> dict[int, bytes]:
    """Every piece that can still be read, by number."""
    pieces: dict[int, bytes] = {}
    for batch in filter(None, map(load, whole_lines(stored))):
        try:
            unpacker = zlib.decompressobj(-15, dictionary_of(lines[lines_like(batch)]))
            data = unpacker.decompress(b64decode(batch["z"]), sum(batch["sizes"]) + 1)
            bounds = pairwise(accumulate(batch["sizes"], initial=0))
            pieces |= {number: data[start:end] for number, (start, end) in enumerate(bounds, batch["first"])}
        except (LookupError, TypeError, ValueError, zlib.error):
            continue
    return pieces
