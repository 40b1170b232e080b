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
    return next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a is not b), len(new))
