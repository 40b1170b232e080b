"""Notices and progress, on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from .background import stop_if_exiting


def notice(text: str) -> None:
    stop_if_exiting()
    print(text, file=sys.stderr, flush=True)


def size(count: int) -> str:
    return str(tqdm.format_sizeof(count, suffix="B"))


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the bytes done so far. A terminal gets a bar, a log a line each fifth."""
    notice(f"{title} ({size(total)}{f', {size(done)} already here' if done else ''})")
    fifths = 5 * done // total
    with tqdm(total=total, initial=done, unit="B", unit_scale=True, disable=None, leave=False) as bar:

        def show(now: int) -> None:
            nonlocal fifths
            stop_if_exiting()
            if not bar.disable:
                bar.update(now - bar.n)
            elif 5 * now // total > fifths:
                fifths = 5 * now // total
                notice(f"  {now / total:.0%}")

        yield show
