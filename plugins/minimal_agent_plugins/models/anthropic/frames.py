"""Bedrock's binary event stream, read by botocore and passed on as server-sent events."""

from base64 import b64decode
from typing import Any

from botocore.eventstream import EventStreamBuffer, ParserError
from pydantic_core import from_json

from minimal_agent_plugins.models.chat_completions.api import Body, Target, as_object, as_text, broken, dump

# From the service's own model. Any other exception is the server's failure.
_STATUSES = {
    "validationexception": 400,
    "accessdeniedexception": 403,
    "modeltimeoutexception": 408,
    "throttlingexception": 429,
    "serviceunavailableexception": 503,
}


class Frames:
    """A `Body` around one that holds frames."""

    def __init__(self, target: Target, body: Body) -> None:
        self._target, self._body = target, body
        self._buffer = EventStreamBuffer()

    async def read(self) -> bytes:
        while block := await self._body.read():
            self._buffer.add_data(block)
            try:
                events = b"".join(_event(frame.headers, frame.payload) for frame in self._buffer)
            except (ParserError, ValueError, KeyError):
                raise broken(self._target, "is damaged, or is not an AWS event stream") from None
            if events:
                return events
        return b""

    async def linger(self) -> None:
        await self._body.linger()

    def close(self) -> None:
        self._body.close()


def _event(headers: dict[str, Any], payload: bytes) -> bytes:
    if headers.get(":message-type") == "event":
        if headers.get(":event-type") != "chunk":
            return b""
        data = b64decode(as_text(as_object(from_json(payload)).get("bytes")))
        return b"data: %b\n\n" % b" ".join(data.splitlines())
    name = as_text(headers.get(":exception-type") or headers.get(":error-code"))
    said = as_object(from_json(payload or b"{}"))
    message = said.get("message") or said.get("Message") or headers.get(":error-message")
    error = {"type": name, "code": _STATUSES.get(name.lower(), 500), "message": message}
    return b"event: error\ndata: %b\n\n" % dump({"error": error})
