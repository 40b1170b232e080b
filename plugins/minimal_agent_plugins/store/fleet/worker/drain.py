"""How far a worker is in stopping."""

import math
import time


class Drain:
    """Turns may end by themselves in the first half of the time, and stop at a safe point in the second."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._since = math.inf

    def begin(self) -> None:
        """A second time, it is over at once."""
        self._since = -math.inf if self.begun else time.monotonic()

    @property
    def begun(self) -> bool:
        return self._since < math.inf

    @property
    def is_urgent(self) -> bool:
        return time.monotonic() - self._since >= self.seconds / 2

    @property
    def is_over(self) -> bool:
        return time.monotonic() - self._since >= self.seconds
