"""The threads in which blocking work runs."""

import atexit
import os
import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue

THREADS = 32


class Threads:
    """A pool that makes no future for a job. `ThreadPoolExecutor`'s is a third of the cost of each hop."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished = 0
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], object]) -> None:
        """The job must not raise."""
        with self._lock:
            if len(self._threads) <= min(self._unfinished, THREADS - 1):
                name = f"minimal-agent_{len(self._threads)}"
                thread = threading.Thread(target=self._serve, name=name, daemon=True)
                thread.start()
                self._threads.append(thread)
            self._unfinished += 1
        self._jobs.put(job)

    def finish(self) -> None:
        """Wait for the jobs so far, and end the threads."""
        with self._lock:
            threads, self._threads = self._threads, []
        for _ in threads:
            self._jobs.put(None)
        for thread in threads:
            thread.join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # or an idle thread would keep all that it refers to
            with self._lock:
                self._unfinished -= 1


@cache
def shared_threads() -> Threads:
    return Threads()


os.register_at_fork(after_in_child=shared_threads.cache_clear)  # a fork has none of its parent's
atexit.register(lambda: shared_threads().finish())
