"""The lists that a session's calls sent, each kept as its difference from an earlier one.

Every call repeats the conversation, so the lists themselves would grow with the square of the session.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from minimal_agent._storage.chain import Item

from .unpacking import expand, without_shared

T = TypeVar("T")
_DIGEST_BYTES = 32
_STRIDE_BYTES = 32 * _DIGEST_BYTES


class Version(Generic[T]):
    """The first `keep` values of an earlier version, and then some new ones. It never changes."""

    __slots__ = ("_before", "_keep", "_new")

    def __init__(self, new: list[T], before: "Version[T] | None" = None, keep: int = 0) -> None:
        while before is not None and before._keep >= keep:  # none of its own values is kept
            before = before._before
        self._before: Version[T] | None = before
        self._keep: int = keep
        self._new = new

    def __len__(self) -> int:
        return self._keep + len(self._new)

    def __iter__(self) -> Iterator[T]:
        return iter(self.values())

    def values(self, start: int = 0) -> list[T]:
        """Those from an index on."""
        parts, end = [], len(self)
        version: Version[T] | None = self
        while version is not None and end > start:
            parts.append(version._new[max(0, start - version._keep) : end - version._keep])
            end = version._keep
            version = version._before
        return [value for part in reversed(parts) for value in part]

    def shared_with(self, other: "Version[T]") -> int:
        """How many leading values both have from one earlier version."""
        shared = min(len(self), len(other))
        one, two = self, other
        while one is not two:
            if one._keep < two._keep:
                one, two = two, one
            if one._before is None:
                return 0
            shared, one = min(shared, one._keep), one._before
        return shared


class Follower(Generic[T]):
    """Reads what a `Chain` wrote, with work only for the items that changed."""

    def __init__(self) -> None:
        self.version: Version[T] = Version([])
        self._digests = bytearray()
        self._hashes = [hashlib.sha256()]
        """Of the digests up to each stride."""
        self._whole: list[Any] = []
        """The ranges of the last link that named all its items."""
        self._intact = 0
        """How many of those still lead the list."""

    def advance(
        self, link: dict[str, Any], fetch: Callable[[Item], tuple[T, bytes]], limit: int, *, whole: bool
    ) -> str:
        """Returns the hash of the new list. A `whole` link builds on no other. `limit` bounds its numbers."""
        keep, ranges = min(link["keep"], len(self.version)), link["then"]
        if keep < 0:
            raise ValueError(f"keep is {keep}")
        if whole:
            keep, ranges = without_shared(ranges, self._whole, self._intact)
        new = [fetch(item) for item in expand(ranges, limit)]
        self.version = Version([value for value, _ in new], self.version, keep)
        if whole:
            self._whole, self._intact = link["then"], len(self.version)
        else:
            self._intact = min(self._intact, keep)
        return self._sum(keep * _DIGEST_BYTES, b"".join(hashed for _, hashed in new))

    def _sum(self, kept: int, new: bytes) -> str:
        self._digests[kept:] = new
        del self._hashes[kept // _STRIDE_BYTES + 1 :]
        while True:
            start = (len(self._hashes) - 1) * _STRIDE_BYTES
            running = self._hashes[-1].copy()
            running.update(self._digests[start : start + _STRIDE_BYTES])
            if start + _STRIDE_BYTES > len(self._digests):
                return f"sha256:{running.hexdigest()}"
            self._hashes.append(running)
