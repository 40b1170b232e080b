"""Resources and blocking work that belong to an event loop."""

import asyncio
import atexit
import contextvars
import os
import sys
import threading
import types
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Executor, Future
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar, cast

from .threads import shared_threads

T = TypeVar("T")


class _Uncancellable(asyncio.Future[T]):
    """It refuses to be cancelled, so a task that awaits it gets its cancellation afterwards."""

    def cancel(self, msg: Any = None) -> bool:
        return False


async def finish(future: "asyncio.Future[T]") -> T:
    """Wait for work that must not be left half done. A cancellation is raised once it is over."""
    if not future.done():
        done: _Uncancellable[None] = _Uncancellable()
        future.add_done_callback(lambda _: done.set_result(None))
        try:
            await done
        finally:
            if future.done() and not future.cancelled():
                future.exception()  # a cancellation may go before it
    return future.result()


async def off_loop(work: Callable[..., T], *args: Any, threads: Executor | None = None) -> T:
    """Run blocking work in a thread, with the caller's context, to its end even if that is cancelled."""
    # Not `run_in_executor`, whose chain of futures costs twice as much, several times in every step.
    loop = asyncio.get_running_loop()
    done: _Uncancellable[Callable[[], T]] = _Uncancellable(loop=loop)
    context = contextvars.copy_context()

    def job() -> None:
        outcome = context.run(_outcome, work, args)
        with suppress(RuntimeError):  # the loop was closed meanwhile
            loop.call_soon_threadsafe(done.set_result, outcome)

    (threads or shared_threads()).submit(job)
    return (await done)()


def _outcome(work: Callable[..., T], args: tuple[Any, ...]) -> Callable[[], T]:
    """A function that returns or raises what the work did."""
    try:
        result = work(*args)
    except BaseException as error:
        return partial(_raise, error)
    return lambda: result


def _raise(error: BaseException) -> NoReturn:
    raise error


def in_own_thread(work: Callable[[], T]) -> Future[T]:
    """Run a user's function. In the shared pool, a slow one would hold up every session's writes."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except StopIteration:  # which an asyncio future cannot hold
            future.set_exception(RuntimeError("StopIteration"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


class PerLoop(Generic[T]):
    """A resource opened on first use in each event loop.

    It closes on `aclose()`, when this object is collected, or when its loop shuts down. It is held
    open inside an async generator, because asyncio finalises those in the last two cases.
    """

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._opener = opener
        self._open: dict[asyncio.AbstractEventLoop, tuple[AsyncGenerator[T, None], asyncio.Task[T]]] = {}
        _resources.add(self)

    async def get(self) -> T:
        """This loop's resource, opened if need be."""
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            for other in list(self._open):  # in place, since other threads have loops too
                if other.is_closed():
                    self._open.pop(other, None)
            holder = _hold(self._opener())
            self._open[loop] = holder, loop.create_task(_first(holder))
        opening = self._open[loop][1]
        try:
            return opening.result() if opening.done() else await asyncio.shield(opening)
        except Exception:
            self._open.pop(loop, None)
            raise

    async def aclose(self) -> None:
        """Close this loop's resource. A later `get` opens it again."""
        if held := self._open.pop(asyncio.get_running_loop(), None):
            holder, opening = held
            if not opening.done():
                opening.cancel()
                await asyncio.wait([opening])
            await holder.aclose()


async def _hold(manager: AbstractAsyncContextManager[T]) -> AsyncGenerator[T, None]:
    value = await unsupervised(manager.__aenter__())
    try:
        yield value
    finally:
        await manager.__aexit__(None, None, None)


@types.coroutine
def unsupervised(work: Awaitable[T]) -> Generator[Any, Any, T]:
    """Hide from the loop the async generators that `work` starts, as `asynccontextmanager` does.

    At shutdown the loop would close them at the same time as their holder, and the two would collide.
    """
    steps = work.__await__()
    advance: Callable[[Any], Any] = steps.send
    given: Any = None
    while True:
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda generator: None)
        try:
            awaited = advance(given)
        except StopIteration as done:
            return cast(T, done.value)
        finally:
            sys.set_asyncgen_hooks(*hooks)
        try:
            advance, given = steps.send, (yield awaited)
        except BaseException as error:
            advance, given = steps.throw, error


async def _first(holder: AsyncGenerator[T, None]) -> T:
    return await anext(holder)


_resources: "weakref.WeakSet[PerLoop[Any]]" = weakref.WeakSet()
_inherited: list[object] = []


def _leave_to_parent() -> None:
    """A fork shares its parent's sockets and selector, so closing them would cut the parent off."""
    for resource in list(_resources):
        _inherited.append(resource._open)
        resource._open = {}


os.register_at_fork(after_in_child=_leave_to_parent)


@atexit.register
def _close_on_loops_left_open() -> None:
    for resource in list(_resources):
        for loop in list(resource._open):
            if not loop.is_closed() and not loop.is_running():
                loop.run_until_complete(resource.aclose())
