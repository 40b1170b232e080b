"""Tool toggles over HTTP."""

from fastapi import APIRouter

from minimal_agent_plugins.server.api import JSON, Body, Live

from .switches import switch, switches

router = APIRouter(prefix="/api/sessions/{session_id}")


class Toggle(Body):
    name: str
    on: bool


@router.get("/tools")
async def session_tools(live: Live) -> JSON:
    return JSON({"tools": [each._asdict() for each in await switches(live.session)]})


@router.post("/tools")
async def toggle(live: Live, body: Toggle) -> JSON:
    await switch(live.session, body.name, body.on)
    return await session_tools(live)
