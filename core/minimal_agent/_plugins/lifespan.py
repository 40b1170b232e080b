"""Entering and leaving the components that have background work."""

import asyncio
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from .._values.loops import PerLoop, unsupervised


class Lifespan:
    """The components that are async context managers: entered in the order built, left in reverse.

    One with `enters_itself` does that when it first has background work, and is only closed from here.
    """

    def __init__(self) -> None:
        self._components: list[AbstractAsyncContextManager[Any]] = []
        self._entering_themselves: tuple[Any, ...] = ()
        self._entered: PerLoop[_Entered] | None = None

    def add(self, component: Any) -> None:
        if not hasattr(component, "__aenter__"):
            return
        if getattr(component, "enters_itself", False) is True:
            self._entering_themselves += (component,)
        else:
            self._components.append(component)

    async def enter(self) -> None:
        if self._components:
            self._entered = self._entered or PerLoop(_Entered)
            entered = await self._entered.get()
            if entered.count < len(self._components):
                await unsupervised(entered.catch_up(self._components))

    async def aclose(self) -> None:
        async with AsyncExitStack() as stack:
            for each in (*self._entering_themselves, *filter(None, [self._entered])):
                stack.push_async_callback(each.aclose)


class _Entered(AsyncExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self._lock = asyncio.Lock()

    async def catch_up(self, components: list[AbstractAsyncContextManager[Any]]) -> None:
        async with self._lock:
            while self.count < len(components):
                await self.enter_async_context(components[self.count])
                self.count += 1
