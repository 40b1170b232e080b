"""A base for formats whose events name their own type."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, ClassVar
from urllib.parse import urlsplit

from attrs import evolve

from minimal_agent.llm import BadRequestError, Endpoint, ModelRequest, StreamChunk

from .connection import ChatCompletionsConnection
from .encoder import NO_EFFECT
from .failures import foreign, parse_reply, refusal
from .reply import Reply
from .stops import Ending
from .wire import as_count


class EventReader(ABC):
    """Reads one reply of a format whose events name their own type."""

    finished = False

    @abstractmethod
    def whole(self, body: dict[str, Any]) -> StreamChunk | None:
        """A reply that was not streamed. None if it is not of this format."""

    @abstractmethod
    def event(self, event: dict[str, Any]) -> StreamChunk | None:
        """The last event of a reply sets `finished`."""


class EventConnection(ChatCompletionsConnection):
    """The same addresses, sockets and errors, for another format. A subclass also replaces `encoder`."""

    path: ClassVar[str]

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.target = evolve(self.target, url=self.base_url(self.target.url.removesuffix(self.path)))
        self.host = urlsplit(self.target.url).netloc
        self.headers: dict[str, str] = {}
        """For the format's own requests, and not for `raw`."""

    def base_url(self, given: str) -> str:
        """The address to use for the one that the user gave."""
        return given

    @abstractmethod
    def reader(self, request: ModelRequest) -> EventReader:
        """A new reader, for one reply."""

    async def post(self, body: bytes, request: ModelRequest) -> Reply:
        """Send one request. A cloud's path names the model, and whether the reply is streamed."""
        return await self._post(self.path, body, self.headers)

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        reader, ending = self.reader(request), Ending(self.target)
        reply = await self.post(body, request)
        try:
            if data := await reply.document():
                if not (whole := reader.whole(document := self._parsed(b"", data))):
                    raise foreign(self.target, data)
                whole = ending.translate(whole)
                yield whole.model_copy(update={"raw": document}) if request.want_raw else whole
                ending.check()
                return
            while True:
                for name, data in await reply.events():
                    if data != b"[DONE]" and (chunk := reader.event(event := self._parsed(name, data))):
                        chunk = ending.translate(chunk)
                        needs_raw = request.want_raw and chunk.raw is None
                        yield chunk.model_copy(update={"raw": event}) if needs_raw else chunk
                    if reader.finished:
                        await reply.linger()
                        ending.check()
                        return
        finally:
            reply.close()

    def _parsed(self, name: bytes, data: bytes) -> dict[str, Any]:
        if name == b"error":
            raise refusal(self.target, data)
        return parse_reply(self.target, data, "type")


def supported_options(request: ModelRequest, api: str, missing: Sequence[str]) -> dict[str, Any]:
    """The options that were set and have an effect. One that the format is `missing` is refused."""
    options = {name: value for name, value in request.options.items() if value != NO_EFFECT.get(name)}
    if refused := [name for name in missing if name in options]:
        raise BadRequestError(
            f'The {api} API has no {" or ".join(refused)}. Leave it out, or set api = "chat" for this model.'
        )
    if not (request.tools or request.provider_tools or request.extra.get("tools")):
        options.pop("parallel_tool_calls", None)
        if options.get("tool_choice") in ("auto", "none"):
            del options["tool_choice"]
    return options


def split_as(text: str, parts: Sequence[Mapping[str, Any]], kind: str) -> list[str]:
    """The text cut to the sizes of the parts of one type. If it was edited, the first gets all of it."""
    sizes = [as_count(part.get("size")) or 0 for part in parts if part.get("type") == kind]
    if not sizes or sum(sizes) != len(text):
        return [text]
    return [text[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
