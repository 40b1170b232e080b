"""What a plugin's routes use."""

import asyncio
import json
from base64 import b64decode
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import attrs
from fastapi import Depends, HTTPException
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sse_starlette.sse import EventSourceResponse, SendTimeoutError
from starlette.types import Message, Receive, Scope, Send

from minimal_agent import ConfigError, llm
from minimal_agent.audit import ReconstructedCall, Source
from minimal_agent_plugins._shared.attached import uploaded_text

from .live.api import OwnerHost, SessionDriver
from .owners import owners_host, request_owner

_T = TypeVar("_T")
_SEND_SECONDS = 30
_SETTLE_SECONDS = 1

KEY_HEADER = "x-minimal-agent-key"
"""Where a browser sends its key."""
PAGE_MARK = "minimal_agent_page"
SIGNED = "/webhooks/"
"""Routes below this path need no token, and must check a signature themselves."""
MEDIA_TYPES = (
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "application/pdf",
    "audio/wav",
    "audio/mpeg",
    "audio/mp3",
)
MAX_TEXT = 1_000_000
MAX_FILES = 10


def page(target: _T) -> _T:
    """Mark a route's function, or an app to mount, as one that a browser's cookie alone may GET.

    Other servers on this host are sent that cookie too, so it must show no data and change nothing.
    """
    setattr(target, PAGE_MARK, True)
    return target


class Body(BaseModel):
    """A request's JSON body, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


def _known(mime_type: str) -> str:
    if mime_type.lower() not in MEDIA_TYPES and not mime_type.lower().startswith("text/"):
        raise ValueError(f"use one of these types: {', '.join(MEDIA_TYPES)}, text/*")
    return mime_type.lower()


class Attachment(Body):
    """An image, a PDF, a sound or a text file that is sent with a message."""

    data: str
    """Base64, or a data URL."""
    mime_type: Annotated[str, AfterValidator(_known)]
    detail: Literal["auto", "low", "high"] | None = None
    name: str | None = Field(default=None, max_length=255)

    def part(self) -> llm.ContentPart:
        """It as a part of a message."""
        data = "".join(self.data.rpartition(",")[2].split())  # `base64` wraps its lines
        if not data:
            raise ConfigError("An attachment is empty.")
        try:
            content = b64decode(data, validate=True)
        except ValueError:
            raise ConfigError("An attachment is not valid base64.") from None
        if self.mime_type.startswith("text/"):
            return uploaded_text(self.name or "", content)
        url = f"data:{self.mime_type};base64,{data}"
        if self.mime_type.startswith("image/"):
            return llm.ImagePart(image_url=llm.ImageUrl(url=url, detail=self.detail))
        if self.mime_type.startswith("audio/"):
            format = "wav" if "wav" in self.mime_type else "mp3"
            return llm.AudioPart(input_audio=llm.InputAudio(data=data, format=format))
        return llm.FilePart(file=llm.FileData(file_data=url, filename=self.name or "attachment.pdf"))


def message_content(text: str, files: list[llm.ContentPart]) -> str | list[llm.ContentPart]:
    """A client's text and files as one message. It is an error if that is empty or too large."""
    attached = sum(len(each.text) for each in files if isinstance(each, llm.TextPart))
    if len(text) + attached > MAX_TEXT or len(files) > MAX_FILES:
        raise ConfigError(f"The limit is {MAX_TEXT:,} characters and {MAX_FILES} files for one message.")
    if text.strip():
        return [llm.TextPart(text=text), *files] if files else text
    if not files:
        raise ConfigError("The message is empty.")
    return files


async def catch_up(live: SessionDriver) -> None:
    """Bring a session up to date. After a restart a question is back in a moment, but a tool may run long."""
    await live.refresh()
    with suppress(TimeoutError):
        await asyncio.wait_for(live.settled(), _SETTLE_SECONDS)


RequestOwner = Annotated[str | None, Depends(request_owner)]
"""Whose the request is, by the app's `auth`. None is the shared space."""
Hosted = Annotated[OwnerHost, Depends(owners_host)]
"""The server's sessions: only those of the request's owner."""


async def _agent_name(host: Hosted, agent: str | None = None) -> str:
    if agent and agent not in host.agents:
        raise HTTPException(404, f"There is no agent {agent!r}. There are: {', '.join(host.agents)}.")
    return host.name_of(agent)


async def _live(session_id: str, host: Hosted) -> AsyncIterator[SessionDriver]:
    async with host.using(session_id) as live:
        yield live


async def _stored(session_id: str, host: Hosted) -> Source:
    name, _ = await host.locate(session_id)
    return Source.of(host.agents[name].session_manager.records(session_id))


def _of_agent(source: Annotated[Source, Depends(_stored)], agent_id: str = "") -> Source:
    if not agent_id:
        return source
    for child in source.tree()[1:]:
        if child.directory.name == agent_id:
            return child
    raise HTTPException(404, f"There is no sub-agent {agent_id!r}.")


AgentName = Annotated[str, Depends(_agent_name)]
"""The `agent` of the path or the query, which is served here, or else the default one."""
Live = Annotated[SessionDriver, Depends(_live)]
"""The path's `{session_id}`, open until the response ends."""
Stored = Annotated[Source, Depends(_stored)]
"""Its records, for the audit readers. They block, so use it in a plain `def` route."""
AgentStored = Annotated[Source, Depends(_of_agent)]
"""The same, or with an `agent_id` in the path or the query, the records of that sub-agent, at any depth."""


def as_data(value: Any) -> Any:
    """One level of an attrs or pydantic value, for `json.dumps(default=...)`."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude={"opaque", "raw"})
    if isinstance(value, ReconstructedCall):
        names = ["call_id", "run_id", "ts", "model", "backend", "tools", "messages"]
        names += ["recorded_sha256", "computed_sha256", "unverified_reason", "verified"]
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

    async def encoded() -> AsyncIterator[bytes]:
        async for event in events:
            yield _event(*event)
        stream.last_event = b""

    stream = _Stream(encoded(), send_timeout=_SEND_SECONDS, sep="\n")
    stream.last_event = _event(None, *at_shutdown) if at_shutdown else b""
    return stream


def _event(cursor: str | None, name: str, data: Any) -> bytes:
    head = f"id: {cursor}\n" if cursor else ""
    return f"{head}event: {name}\ndata: {_encode(data)}\n\n".encode()


class _Stream(EventSourceResponse):
    last_event: bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def ending(message: Message) -> None:
            last = message["type"] == "http.response.body" and not message.get("more_body")
            await send({**message, "body": self.last_event} if last else message)

        with suppress(SendTimeoutError):
            await super().__call__(scope, receive, ending)
