"""Telling front ends what a running command has printed."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from minimal_agent.tools import ToolContext

from .events import CommandOutput
from .output import Output, is_filtered

_SECONDS = 0.25


@contextmanager
def showing_progress(ctx: ToolContext, output: Output) -> Iterator[None]:
    loop, bus = asyncio.get_running_loop(), ctx.session.events
    timer: asyncio.TimerHandle

    def tick(shown: int) -> None:
        nonlocal timer
        timer = loop.call_later(_SECONDS, tick, output.size)
        if output.size != shown and bus.wants(CommandOutput) and not is_filtered(ctx.session):
            bus.emit(CommandOutput(ctx.tool_call_id, ctx.session.redact(output.last_lines())))

    timer = loop.call_later(_SECONDS, tick, 0)
    try:
        yield
    finally:
        timer.cancel()
