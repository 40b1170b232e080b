"""Passing a run's messages and chunks to the code that iterates over it.

The run has a task of its own, so that cancelling, closing and forgetting the iterator all end it
the same way. It waits at each message until the reader asks for more: no tool starts unseen.
"""

import asyncio
import weakref
from collections import deque
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any

from ..._values.messages import Message
from ..._values.replies import StreamChunk

if TYPE_CHECKING:
    from .answers import Answers
    from .run import Run

Item = Message | StreamChunk


class ReaderQueue:
    def __init__(self) -> None:
        self.items: deque[Any] = deque()
        self.reader: asyncio.Task[object] | None = None
        """The task that has the latest item and has not come back for more."""
        self.iterator: weakref.ref[AsyncGenerator[Any, None]] | None = None
        self._arrived: asyncio.Future[None] | None = None
        self._taken: asyncio.Future[None] | None = None

    def begin(self, run: "Run", answers: "Answers") -> None:
        """The run's turns are about to start."""

    def discard(self, reason: str) -> None:
        """The latest answer was not accepted."""

    def put(self, item: Item) -> None:
        self.items.append(item)
        if self._arrived:
            self.wake()

    def wake(self, _: object = None) -> None:
        _resolve(self._arrived)
        self._arrived = None

    async def until_taken(self) -> None:
        self._taken = asyncio.get_running_loop().create_future()
        await self._taken

    async def until_more(self) -> None:
        _resolve(self._taken)
        self._arrived = asyncio.get_running_loop().create_future()
        await self._arrived


def iterate(run: "Run") -> AsyncGenerator[Item, None]:
    run.reader_queue = reader_queue = ReaderQueue()
    iterator = _items(run, reader_queue)
    reader_queue.iterator = weakref.ref(iterator)
    return iterator


async def _items(run: "Run", reader_queue: ReaderQueue) -> AsyncGenerator[Item, None]:
    task = await run.start()
    task.add_done_callback(reader_queue.wake)
    loop = task.get_loop()
    try:
        while reader_queue.items or not task.done():
            if reader_queue.items:
                reader_queue.reader = asyncio.current_task(loop)  # any task may ask for the next item
                yield reader_queue.items.popleft()
                reader_queue.reader = None
            else:
                await reader_queue.until_more()
    except BaseException:
        await run.stop("abandoned" if reader_queue.reader else "cancelled")
        raise
    run.raise_failure()


def _resolve(future: "asyncio.Future[None] | None") -> None:
    if future is not None and not future.done():
        future.set_result(None)
