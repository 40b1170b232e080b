"""A list written as its difference from the list before it, so that records stay small.

An item is a number (a transcript line or a wire piece) or a reference to a blob. Runs of
consecutive numbers are written as `[start, count]`.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from .._values.prefix import catch_up, take_in_parts

T = TypeVar("T")
Item = int | dict[str, str]


class Chain(Generic[T]):
    def __init__(self) -> None:
        self._values: list[T] = []
        self._ranges: list[Any] = []
        """The items of `_values`."""
        self._digests = bytearray()
        self._hash, self._hashed = hashlib.sha256(), 0

    async def prepare(self, values: list[T], locate: Callable[[T], tuple[Item, bytes]]) -> None:
        """Do most of the work on a long list that is new. The next `advance` must be `whole`."""
        await take_in_parts(lambda start: self.advance(start, locate), len(self._values), values)

    def advance(
        self, values: list[T], locate: Callable[[T], tuple[Item, bytes]], *, whole: bool = False
    ) -> dict[str, Any]:
        """`locate` gives a value's item and its SHA-256 digest. With `whole`, all the items are written."""
        before = len(self._digests) // 32  # fewer than the values, if one could not be located last time
        keep = min(catch_up(self._values, values), before)
        _drop_last(self._ranges, before - keep)
        del self._digests[keep * 32 :]
        located = [locate(value) for value in values[keep:]]
        items = [item for item, _ in located]
        _extend(self._ranges, items)
        self._digests += b"".join([digest for _, digest in located])
        return {
            "keep": 0 if whole else keep,
            "then": self._ranges.copy() if whole else _extend([], items),
            "sha256": self._sum(keep * 32),
        }

    def _sum(self, kept: int) -> str:
        """Only what the last two lists shared is hashed for good, since a request's tail is replaced."""
        if kept < self._hashed:
            self._hash, self._hashed = hashlib.sha256(), 0
        self._hash.update(self._digests[self._hashed : kept])
        self._hashed, whole = kept, self._hash.copy()
        whole.update(self._digests[kept:])
        return f"sha256:{whole.hexdigest()}"


def _drop_last(ranges: list[Any], count: int) -> None:
    while count:
        last = ranges.pop()
        size = 1 if isinstance(last, dict) else last[1]
        if size > count:
            ranges.append([last[0], size - count])
            return
        count -= size


def _extend(ranges: list[Any], items: Iterable[Item]) -> list[Any]:
    for item in items:
        if isinstance(item, dict):
            ranges.append(item)
        elif ranges and isinstance(ranges[-1], list) and sum(ranges[-1]) == item:
            ranges[-1] = [ranges[-1][0], ranges[-1][1] + 1]
        else:
            ranges.append([item, 1])
    return ranges
