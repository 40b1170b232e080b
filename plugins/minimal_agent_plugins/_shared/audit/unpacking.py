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


def without_shared(ranges: list[Any], earlier: list[Any], most: int) -> tuple[int, list[Any]]:
    """How many leading items two lists of ranges share, up to `most`, and the ranges of the rest."""
    shared = 0
    for index, (new, old) in enumerate(zip(ranges, earlier, strict=False)):
        size = 1 if isinstance(old, dict) else old[1]
        if new == old and shared + size <= most:
            shared += size
        elif isinstance(new, list) and isinstance(old, list) and new[0] == old[0] and new[1] > 1:
            part = min(size, most - shared, new[1] - 1)
            return shared + part, [[new[0] + part, new[1] - part], *ranges[index + 1 :]]
        else:
            return shared, ranges[index:]
    return shared, ranges[len(earlier) :]


def flatten(links: list[dict[str, Any]], limit: int) -> dict[str, Any]:
    """The first of these links as one that builds on no other. Each builds on the next."""
    parts, wanted = [expand(links[0]["then"], limit)], links[0]["keep"]
    for link in links[1:]:
        if link["keep"] < wanted:
            parts.append(expand(link["then"], limit)[: wanted - link["keep"]])
            wanted = link["keep"]
    ranges = [item if isinstance(item, dict) else [item, 1] for part in reversed(parts) for item in part]
    return links[0] | {"keep": 0, "then": ranges}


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
