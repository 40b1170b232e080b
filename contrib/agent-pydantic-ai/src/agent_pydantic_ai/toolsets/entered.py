"""A toolset, from when it is entered until it is left."""

import asyncio
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.toolsets import AbstractToolset

from minimal_agent.errors import log_error


class Entered:
    """A task of its own enters and leaves it, as the cancel scopes of MCP clients require."""

    def __init__(self, label: str, toolset: AbstractToolset[Any], context: RunContext[Any]) -> None:
        self.context = context
        self._label = label
        self._requests: asyncio.Queue[asyncio.Future[AbstractToolset[Any]] | None] = asyncio.Queue()
        self._is_idle = False
        self._task = asyncio.create_task(self._hold(toolset))

    async def next_step(self) -> AbstractToolset[Any]:
        """The toolset as it is for the next model call. This may enter and leave the toolsets within it."""
        reply: asyncio.Future[AbstractToolset[Any]] = asyncio.get_running_loop().create_future()
        self._requests.put_nowait(reply)
        either: list[asyncio.Future[Any]] = [reply, self._task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if reply.done():
            return reply.result()
        raise (None if self._task.cancelled() else self._task.result()) or RuntimeError("it has closed.")

    async def leave(self) -> None:
        if self._task.done():
            return
        self._requests.put_nowait(None)
        if not self._is_idle:
            self._task.cancel()
        await asyncio.wait([self._task])
        if not self._task.cancelled() and (error := self._task.result()):
            log_error(f"{self._label} failed as it was left.", error)

    async def _hold(self, toolset: AbstractToolset[Any]) -> Exception | None:
        try:
            toolset = await toolset.for_run(self.context)
            async with toolset:
                while reply := await self._requests.get():
                    self._is_idle = False
                    self.context.run_step += 1
                    toolset = await toolset.for_run_step(self.context)
                    self._is_idle = True
                    reply.set_result(toolset)
        except Exception as error:
            return error
        return None
