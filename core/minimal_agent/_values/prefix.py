"""How much of one request the next one repeats."""

from typing import TypeVar

T = TypeVar("T")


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
