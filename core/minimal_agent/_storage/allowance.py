"""How much writing an event loop may do itself."""

import time

QUICK_BYTES = 1 << 16
SLOW_SECONDS = 0.002
REST = 100
"""After a slow write, threads do the writing for this many times as long as it took."""


class Allowance:
    """A hop to a thread costs more than a small append, as long as the disk keeps up."""

    def __init__(self) -> None:
        self._resting_until = 0.0

    @property
    def is_open(self) -> bool:
        return time.monotonic() >= self._resting_until

    def spend(self, seconds: float) -> None:
        if seconds > SLOW_SECONDS:
            self._resting_until = time.monotonic() + seconds * REST


allowance = Allowance()
"""One for the process, so that a slow disk holds up the loop once, and not once for each session."""
