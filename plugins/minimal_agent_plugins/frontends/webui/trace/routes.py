"""The trace as a stream: all its rows a page at a time, and then each row that changes."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Response

from minimal_agent.audit import Source
from minimal_agent.plugins import off_loop
from minimal_agent_plugins.server.api import Live, event_stream
from minimal_agent_plugins.server.live.api import SessionDriver

from .folding import ScopeTrace
from .rows import Rows

PAGE_ROWS = 500
POLL_SECONDS = 0.3

router = APIRouter(prefix="/ui", include_in_schema=False)


@router.get("/sessions/{session_id}/trace")
async def trace(live: Live) -> Response:
    return event_stream((None, "message", page) async for page in _pages(live))


async def _pages(live: SessionDriver) -> AsyncIterator[dict[str, Any]]:
    """It follows the record and not the bus, so that it also sees what another process runs."""
    source, rows = Source.of(live.session), Rows()
    top = ScopeTrace(source, rows)

    def read() -> list[dict[str, Any]]:
        top.catch_up()
        if top.is_open and not source.reader.held():
            top.catch_up()  # it may have ended a moment ago
            if not source.reader.held():
                top.interrupt()
        return rows.take()

    is_first = True
    while True:
        await live.flush()
        changed = await off_loop(read)
        for start in range(0, len(changed) or is_first, PAGE_ROWS):
            yield {
                "rows": changed[start : start + PAGE_ROWS],
                "more": start + PAGE_ROWS < len(changed),
                "totals": dict(rows.totals),
                "now": round(time.time() * 1000),
            }
        is_first = False
        await asyncio.sleep(POLL_SECONDS)
