"""What a plugin's routes use."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict

from minimal_agent import LiveSession
from minimal_agent.audit import Source
from minimal_agent.live import Host

from .wire import JSON, as_data, event_stream

__all__ = ["JSON", "SIGNED", "Body", "Hosted", "Live", "Stored", "as_data", "event_stream"]

SIGNED = "/webhooks/"
"""Routes below this path need no token, and must check a signature themselves."""


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


async def _host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


Hosted = Annotated[Host, Depends(_host)]


async def _live(session_id: str, host: Hosted) -> AsyncIterator[LiveSession]:
    async with host.using(session_id) as live:
        yield live


async def _stored(session_id: str, host: Hosted) -> Source:
    name, _ = await host.locate(session_id)
    return Source.of(host.agents[name].session_manager.records(session_id))


Live = Annotated[LiveSession, Depends(_live)]
"""The path's `{session_id}`, open until the response ends."""
Stored = Annotated[Source, Depends(_stored)]
"""Its records, for the audit readers. They block, so use it in a plain `def` route."""
