"""Running a coroutine for a caller that has no event loop."""

import asyncio
import atexit
import contextvars
import os
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_idle: defaultdict[int, list[asyncio.Runner]] = defaultdict(list)
"""By process, since a fork must leave its parent's alone. A loop keeps its connections for the next call."""


def run_blocking(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """It runs in the caller's thread, so Ctrl-C cancels it, and a service may be bound to that thread."""
    if asyncio._get_running_loop():
        raise RuntimeError(
            "ask_sync would block the event loop that is running here. In async code and in a notebook, "
            "use: await agent.ask(...)"
        )
    idle = _idle[os.getpid()]
    try:
        runner = idle.pop()
    except IndexError:
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)  # so that it is no thread's own loop
    try:
        return runner.run(work(), context=contextvars.copy_context())
    finally:
        idle.append(runner)


@atexit.register
def _close_loops() -> None:
    for runner in _idle.pop(os.getpid(), ()):
        with suppress(RuntimeError):  # its last step starts a thread, which Python 3.12 refuses at exit
            runner.close()
