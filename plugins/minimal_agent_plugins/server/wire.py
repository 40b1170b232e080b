"""Values as JSON, and as server-sent events."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import Any

import attrs
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sse_starlette import EventSourceResponse

SEND_SECONDS = 30


def as_data(value: Any) -> Any:
    """One level of an attrs or pydantic value, for `json.dumps(default=...)`."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude={"opaque", "raw"})
    if attrs.has(type(value)):
        return {
            field.name: getattr(value, field.name)
            for field in attrs.fields(type(value))
            if field.init and field.name != "pieces"
        }
    if isinstance(value, Mapping):
        return dict(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


_encode = json.JSONEncoder(default=as_data, separators=(",", ":")).encode


class JSON(JSONResponse):
    """ASCII, so that a lone surrogate survives."""

    def render(self, content: Any) -> bytes:
        return _encode(content).encode()


def event_stream(events: AsyncIterator[tuple[str | None, str, Any]]) -> EventSourceResponse:
    """From `(id, name, data)`. A client that takes nothing for 30 s is dropped."""

    async def encoded() -> AsyncIterator[bytes]:
        async for cursor, name, data in events:
            head = f"id: {cursor}\n" if cursor else ""
            yield f"{head}event: {name}\ndata: {_encode(data)}\n\n".encode()

    return EventSourceResponse(encoded(), send_timeout=SEND_SECONDS, sep="\n")
