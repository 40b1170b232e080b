"""Slow, blocking work that any event loop can wait for, and that Ctrl-C does not have to."""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_THREAD_NAME = "minimal-agent-local"
_exiting = threading.Event()


def start(work: Callable[[], T]) -> Future[T]:
    """Use a daemon thread: both asyncio and the interpreter wait for an executor's threads."""
    future: Future[T] = Future()
    # A running future cannot be cancelled, so one waiter giving up leaves the others waiting.
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name=_THREAD_NAME, daemon=True).start()
    return future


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
