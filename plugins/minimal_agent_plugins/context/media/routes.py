"""A stored image or PDF, behind the server's token."""

from fastapi import APIRouter, HTTPException, Response

from minimal_agent.session import Blobs
from minimal_agent_plugins.server.api import KEY_HEADER, Live

from .parts import media_type

router = APIRouter(prefix="/api/sessions/{session_id}")


@router.get("/media/{key}")
async def media(live: Live, key: str) -> Response:
    blobs = await live.session.provide(Blobs)
    data = await blobs.get(key) if blobs else None
    if not data or not (kind := media_type(data)):
        raise HTTPException(404, "There is no such image or document.")
    headers = {
        "x-content-type-options": "nosniff",
        "content-security-policy": "sandbox",
        "cache-control": "private, max-age=86400",
        "vary": f"{KEY_HEADER}, authorization, cookie",
    }
    return Response(data, media_type=kind, headers=headers)
