"""Slow, blocking work that any event loop can wait for, and that Ctrl-C does not have to."""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from minimal_agent.plugins import in_own_thread

T = TypeVar("T")

_THREAD_NAME = "minimal-agent-local"
_exiting = threading.Event()


def start(work: Callable[[], T]) -> Future[T]:
    """Use a daemon thread: both asyncio and the interpreter wait for an executor's threads."""

    def named() -> T:
        threading.current_thread().name = _THREAD_NAME
        return work()

    return in_own_thread(named)


def stop_if_exiting() -> None:
    if _exiting.is_set():
        raise SystemExit


@atexit.register
def stop() -> None:
    # A daemon thread that is writing to stderr as the interpreter ends makes it abort.
    _exiting.set()
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME:
            thread.join(timeout=1)
