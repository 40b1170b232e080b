"""Where a worker is, and when it dies."""

import mmap
import os
import signal
from contextlib import contextmanager

PHASES = (
    "opening",
    "posting",
    "streaming",
    "tool",
    "sub-agent",
    "approval",
    "script",
    "rewind",
    "torn write",
)


class Trigger:
    """Kills this process at the nth event, write or sync within a phase. The supervisor shares its memory."""

    def __init__(self, phase=None, ticks=0, tear=0.0):
        self._depths = mmap.mmap(-1, len(PHASES))
        self._phase, self._ticks, self._tear = phase, ticks, tear

    @property
    def phases(self):
        return [phase for phase, depth in zip(PHASES, self._depths[:], strict=True) if depth]

    def set(self, phase, depth):
        self._depths[PHASES.index(phase)] = depth

    @contextmanager
    def within(self, phase):
        index = PHASES.index(phase)
        self._depths[index] += 1
        try:
            self.tick()
            yield
            self.tick()
        finally:
            self._depths[index] -= 1

    def tick(self):
        if self._due():
            os.kill(os.getpid(), signal.SIGKILL)

    def watch_the_disk(self):
        write, fsync = os.write, os.fsync

        def torn_write(file, data):
            if self._due():
                if write(file, data[: int(len(data) * self._tear)]):
                    self.set("torn write", 1)
                os.kill(os.getpid(), signal.SIGKILL)
            return write(file, data)

        os.write, os.fsync = torn_write, lambda file: self.tick() or fsync(file)

    def _due(self):
        if self._phase != "anywhere" and self._phase not in self.phases:
            return False
        self._ticks -= 1
        return self._ticks < 0
