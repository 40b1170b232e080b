"""Values as JSON, and as server-sent events."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import attrs
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sse_starlette import EventSourceResponse
from sse_starlette.sse import SendTimeoutError
from starlette.types import Message, Receive, Scope, Send

from minimal_agent.audit import ReconstructedCall

SEND_SECONDS = 30


def as_data(value: Any) -> Any:
    """One level of an attrs or pydantic value, for `json.dumps(default=...)`."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude={"opaque", "raw"})
    if isinstance(value, ReconstructedCall):
        names = ["call_id", "run_id", "ts", "model", "backend", "tools", "messages"]
        names += ["recorded_sha256", "computed_sha256", "unverified_reason"]
        return {name: getattr(value, name) for name in names}
    if attrs.has(type(value)):
        return {field.name: getattr(value, field.name) for field in attrs.fields(type(value)) if field.init}
    if isinstance(value, Mapping):
        return dict(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


_encode = json.JSONEncoder(default=as_data, separators=(",", ":")).encode


class JSON(JSONResponse):
    """A JSON response in ASCII, so that a lone surrogate survives."""

    def render(self, content: Any) -> bytes:
        """The response's body."""
        return _encode(content).encode()


def event_stream(
    events: AsyncIterator[tuple[str | None, str, Any]], at_shutdown: tuple[str, Any] | None = None
) -> EventSourceResponse:
    """From `(id, name, data)`. A client that takes nothing for 30 s is dropped.

    `at_shutdown` is the name and data of the last event, if the server stops first.
    """
    return _Stream(events, at_shutdown)


def _event(cursor: str | None, name: str, data: Any) -> bytes:
    head = f"id: {cursor}\n" if cursor else ""
    return f"{head}event: {name}\ndata: {_encode(data)}\n\n".encode()


class _Stream(EventSourceResponse):
    def __init__(
        self, events: AsyncIterator[tuple[str | None, str, Any]], at_shutdown: tuple[str, Any] | None
    ) -> None:
        async def encoded() -> AsyncIterator[bytes]:
            async for event in events:
                yield _event(*event)
            self._farewell = b""

        super().__init__(encoded(), send_timeout=SEND_SECONDS, sep="\n")
        self._farewell = _event(None, *at_shutdown) if at_shutdown else b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def ending(message: Message) -> None:
            last = message["type"] == "http.response.body" and not message.get("more_body")
            await send({**message, "body": self._farewell} if last else message)

        with suppress(SendTimeoutError):
            await super().__call__(scope, receive, ending)
