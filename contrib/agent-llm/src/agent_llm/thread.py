"""The one thread on which a toolbox is made and used."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

Work = Callable[[dict[str, Any]], Any]


class ToolboxThread:
    """SQLite connections and JavaScript engines work only on the thread that made them.

    It is a daemon, unlike an executor's, so a call that hangs does not keep the program from ending.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Work, contextvars.Context, Future[Any]] | None] = SimpleQueue()
        self._is_stopped = False
        threading.Thread(target=self._serve, name="llm-toolbox", daemon=True).start()

    def submit(self, work: Work) -> Future[Any]:
        """`work` may be async. It gets a dict for the objects that must also be freed on this thread."""
        if self._is_stopped:
            raise RuntimeError("The toolbox has closed with its session.")
        future: Future[Any] = Future()
        self._jobs.put((work, contextvars.copy_context(), future))
        return future

    def stop(self) -> None:
        self._is_stopped = True
        self._jobs.put(None)

    def _serve(self) -> None:
        kept: dict[str, Any] = {}
        with asyncio.Runner() as runner:
            while job := self._jobs.get():
                work, context, future = job
                if not future.set_running_or_notify_cancel():
                    continue
                try:
                    result = context.run(work, kept)
                    if inspect.iscoroutine(result):
                        result = runner.run(result, context=context)
                    future.set_result(result)
                except (SystemExit, StopIteration, asyncio.CancelledError) as error:
                    future.set_exception(RuntimeError(f"The toolbox raised {error!r}."))
                except Exception as error:
                    future.set_exception(error)
        kept.clear()
