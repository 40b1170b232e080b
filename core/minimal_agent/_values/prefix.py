"""How much of one request the next one repeats."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
AT_ONCE = 500
"""How many new messages may be worked on while the event loop waits."""


def shared_prefix(old: list[T], new: list[T]) -> int:
    """Count the leading items that two lists share."""
    # Comparing slices checks identity at C speed, and a request nearly always extends the last one.
    if new[: len(old)] == old:
        return len(old)
    if new[: len(old) - 1] == old[:-1]:
        return len(old) - 1
    # Equal will do, since a session that is opened again makes its system message anew.
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a is not b and a != b), len(new))


def catch_up(known: list[T], new: list[T]) -> int:
    """Make `known` equal to `new`, in place. Returns how many of its leading items stayed."""
    kept = len(known)
    known += new[kept:]
    if known != new:  # which checks identity at C speed, and copies nothing
        kept = shared_prefix(known[:kept], new)
        known[kept:] = new[kept:]
    return kept


async def take_in_parts(take: Callable[[list[T]], object], known: int, new: list[T]) -> None:
    """Give ever longer starts of a list to what has `known` items, short of the whole. Others run between."""
    for end in range(known + AT_ONCE, len(new), AT_ONCE):
        take(new[:end])
        await asyncio.sleep(0)
