"""A session's background work."""

import asyncio
import logging
from collections.abc import Coroutine
from contextvars import copy_context
from typing import Any, TypeVar

from ..running import running, started_by

T = TypeVar("T")

SHUTDOWN_SECONDS = 3.0
_log = logging.getLogger("minimal_agent")


class Tasks:
    """Start background work here, so that closing or rewinding the session can wait for it."""

    def __init__(self) -> None:
        self._writes: dict[asyncio.Task[Any], bool] = {}
        self.closing = False
        """Whether tasks are being cancelled because the session closes, and so may go on when it opens."""

    def spawn(self, work: Coroutine[Any, Any, T], *, name: str, writes: bool = True) -> "asyncio.Task[T]":
        """`writes=False` is for work that never ends by itself and changes nothing, such as a timer."""
        context = copy_context()
        context.run(running.set, None)  # it may outlive the run that starts it
        context.run(started_by.set, (running.get() or started_by.get()) if writes else None)
        task = asyncio.create_task(work, name=name, context=context)
        self._writes[task] = writes
        task.add_done_callback(self._ended)
        return task

    @property
    def writing(self) -> bool:
        return bool(self._others(writing=True))

    async def drain(self, timeout: float) -> list[str]:
        """Wait for the tasks that write, and for any that they start. Returns the names of those left."""
        now = asyncio.get_running_loop().time
        deadline = now() + timeout
        while self.writing and now() < deadline:
            await asyncio.wait(self._others(writing=True), timeout=deadline - now())
        return [task.get_name() for task in self._others(writing=True)]

    async def aclose(self) -> None:
        """Give the tasks that write a moment to end, then cancel all."""
        await self.drain(SHUTDOWN_SECONDS)
        while tasks := self._others(writing=False):
            for task in tasks:
                task.cancel()
            self.closing = True
            try:
                _, stuck = await asyncio.wait(tasks, timeout=SHUTDOWN_SECONDS)
            finally:
                self.closing = False
            for task in stuck:
                _log.warning("The task %s ignores being cancelled.", task.get_name())
                del self._writes[task]

    def _others(self, *, writing: bool) -> list["asyncio.Task[Any]"]:
        own = asyncio.current_task()
        return [
            task
            for task, writes in self._writes.items()
            if (writes or not writing) and task is not own and not task.done()
        ]

    def _ended(self, task: "asyncio.Task[Any]") -> None:
        self._writes.pop(task, None)
        if not task.cancelled() and (error := task.exception()):
            _log.warning("The task %s failed: %s: %s", task.get_name(), type(error).__name__, error)
