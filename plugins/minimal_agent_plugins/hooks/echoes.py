"""The limit on programs that set each other off through the files that they write."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from time import time
from typing import Any, ClassVar

from attrs import define

from minimal_agent.plugins import off_loop

MAX_ECHOES = 10
_CLOCK_LAG = 0.02
"""Files are stamped by a coarser clock."""


@define
class ProgramRun:
    depth: int
    start: float
    end: float = math.inf


class Echoes:
    """A change that was made while a rule's program ran is taken for that program's doing."""

    lifetime: ClassVar[str] = "process"  # every open session hears of the same change

    def __init__(self) -> None:
        self._runs: deque[ProgramRun] = deque(maxlen=1000)

    async def depth(self, values: Mapping[str, Any], workspace: Path, elsewhere: Iterable[ProgramRun]) -> int:
        """How many programs in a row led to this event."""
        if not (paths := set(changed_paths(values))):
            return 0
        runs = [*self._runs, *elsewhere]

        def deepest() -> int:
            times = [_changed_at(workspace / path) for path in paths]
            return max((r.depth + 1 for r in runs if any(r.start <= at <= r.end for at in times)), default=0)

        return await off_loop(deepest)

    @contextmanager
    def running(self, depth: int) -> Iterator[ProgramRun]:
        self._runs.append(run := ProgramRun(depth, time() - _CLOCK_LAG))
        try:
            yield run
        finally:
            run.end = time()


def changed_paths(values: Mapping[str, Any]) -> Iterator[str]:
    if values["event"] == "file_changed":
        yield values["path"]
    elif values["event"].startswith("composed:"):
        for each in values["inputs"]:
            yield from changed_paths(each)


def _changed_at(path: Path) -> float:
    """A deletion shows on the folder."""
    for each in (path, *path.parents):
        with suppress(OSError):
            return each.lstat().st_ctime
    return 0
