"""What a plugin's routes use."""

from base64 import b64decode
from collections.abc import AsyncIterator
from typing import Annotated, Literal, TypeVar

from fastapi import Depends, HTTPException, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from minimal_agent import ConfigError
from minimal_agent.audit import Source
from minimal_agent.llm import AudioPart, ContentPart, FileData, FilePart, ImagePart, ImageUrl, InputAudio

from .live.api import Host, SessionDriver
from .wire import JSON, as_data, event_stream

__all__ = [
    "JSON",
    "KEY_HEADER",
    "MEDIA_TYPES",
    "PAGE_MARK",
    "SIGNED",
    "Attachment",
    "Body",
    "Hosted",
    "Live",
    "Stored",
    "as_data",
    "event_stream",
    "page",
    "sub_agent",
]

T = TypeVar("T")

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


def page(target: T) -> T:
    """Mark a route's function, or an app to mount, as one that a browser's cookie alone may GET.

    Other servers on this host are sent that cookie too, so it must show no data and change nothing.
    """
    setattr(target, PAGE_MARK, True)
    return target


class Body(BaseModel):
    """A request's JSON body, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


def _known(mime_type: str) -> str:
    if mime_type.lower() not in MEDIA_TYPES:
        raise ValueError(f"use one of these types: {', '.join(MEDIA_TYPES)}")
    return mime_type.lower()


class Attachment(Body):
    """An image, a PDF or a sound that is sent with a message."""

    data: str
    """Base64, or a data URL."""
    mime_type: Annotated[str, AfterValidator(_known)]
    detail: Literal["auto", "low", "high"] | None = None
    name: str | None = Field(default=None, max_length=255)

    def part(self) -> ContentPart:
        """It as a part of a message."""
        data = "".join(self.data.rpartition(",")[2].split())  # `base64` wraps its lines
        if not data:
            raise ConfigError("An attachment is empty.")
        try:
            b64decode(data, validate=True)
        except ValueError:
            raise ConfigError("An attachment is not valid base64.") from None
        url = f"data:{self.mime_type};base64,{data}"
        if self.mime_type.startswith("image/"):
            return ImagePart(image_url=ImageUrl(url=url, detail=self.detail))
        if self.mime_type.startswith("audio/"):
            return AudioPart(
                input_audio=InputAudio(data=data, format="wav" if "wav" in self.mime_type else "mp3")
            )
        return FilePart(file=FileData(file_data=url, filename=self.name or "attachment.pdf"))


async def _host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


Hosted = Annotated[Host, Depends(_host)]
"""The server's `Host`."""


async def _live(session_id: str, host: Hosted) -> AsyncIterator[SessionDriver]:
    async with host.using(session_id) as live:
        yield live


async def _stored(session_id: str, host: Hosted) -> Source:
    name, _ = await host.locate(session_id)
    return Source.of(host.agents[name].session_manager.records(session_id))


def sub_agent(source: Source, agent_id: str) -> Source:
    """The records of a session's sub-agent, at any depth."""
    for child in source.tree()[1:]:
        if child.directory.name == agent_id:
            return child
    raise HTTPException(404, f"There is no sub-agent {agent_id!r}.")


Live = Annotated[SessionDriver, Depends(_live)]
"""The path's `{session_id}`, open until the response ends."""
Stored = Annotated[Source, Depends(_stored)]
"""Its records, for the audit readers. They block, so use it in a plain `def` route."""
