"""Calling a user's function, whether it is plain, async or a generator."""

import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from minimal_agent import ToolContext
from minimal_agent.tools import MAX_YIELDED, first_values


async def run_function(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    ctx: ToolContext,
    read_only: bool,
) -> Any:
    """A plain one runs in a thread."""
    if inspect.iscoroutinefunction(function):
        out = await function(*args, **keywords)
    else:
        out = await ctx.in_thread(lambda: _drained(function(*args, **keywords)), read_only=read_only)
    # A generator's body runs only now, and what it raises is the tool's failure.
    return await _drained_async(out) if inspect.isasyncgen(out) else _drained(out)


def _drained(out: Any) -> Any:
    return first_values(out) if isinstance(out, Iterator) else out


async def _drained_async(out: AsyncGenerator[Any, Any]) -> list[Any]:
    values = []
    async with aclosing(out):
        async for value in out:
            values.append(value)
            if len(values) > MAX_YIELDED:
                break
    return first_values(iter(values))
