"""One attempt at a chat completion."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from minimal_agent.llm import Connection, Endpoint, IncompleteReplyError, ModelRequest, Provider, StreamChunk
from minimal_agent.plugins import PerLoop, off_loop

from .backends import DIALECTS, target_of
from .encoder import ChatCompletionsEncoder
from .failures import broken, foreign
from .reader import ReplyReader
from .sse import EventSplitter

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from .transport import Body, Transport

MAX_BYTES = 32 << 20
"""The most that one event of a stream, or a whole reply that is not streamed, may hold."""

# A comment, a field's name, or as much of one as has come.
_STREAM_START = re.compile(rb"[a-z]*(:|\Z)")
_TOO_LARGE = f"has a part of over {MAX_BYTES >> 20} MiB"


class _Import:
    """aiohttp is slow to import, so that waits for the first request, and is kept off the event loop."""

    async def __aenter__(self) -> None:
        await off_loop(import_module, ".transport", __package__)

    async def __aexit__(self, *_: object) -> None:
        """An import needs no undoing."""


_imported = PerLoop(_Import)  # sessions that start together wait for one thread


class ChatCompletionsProvider(Provider):
    backends = tuple(DIALECTS)

    def rank(self, endpoint: Endpoint) -> int:
        return 0 if endpoint.api in ("responses", "messages") else 1

    def connect(self, endpoint: Endpoint) -> Connection:
        return ChatCompletionsConnection(endpoint)


class ChatCompletionsConnection(Connection):
    def __init__(self, endpoint: Endpoint) -> None:
        self.model = endpoint.model
        self._continuity = endpoint.reasoning_continuity
        self._target = target_of(endpoint)
        self._transport: Transport | None = None

    async def prepare(self) -> None:
        if self._transport is None:
            await _imported.get()
            from .transport import Transport

            self._transport = Transport(self._target)

    async def _post(self, path: str, body: bytes, headers: dict[str, str] | None = None) -> "Body":
        await self.prepare()
        assert self._transport
        return await self._transport.post(path, body, headers)

    def encoder(self) -> ChatCompletionsEncoder:
        return ChatCompletionsEncoder(self.model, self._target.backend, continuity=self._continuity)

    @cached_property
    def raw(self) -> "AsyncOpenAI":
        from .sdk import sdk_client

        return sdk_client(self._target)

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        reader = ReplyReader(self._target, request)
        reply = await self._post("/chat/completions", body)
        try:
            # The bytes decide the format, since servers ignore `stream` and mislabel their replies.
            block = await self._opening(reply)
            if block.startswith(b"{"):
                yield reader.whole(await self._rest(reply, block))
                return
            if not _STREAM_START.match(block):
                raise foreign(self._target, block)
            splitter = EventSplitter()
            while True:
                for name, data in splitter.feed(block):
                    if data == b"[DONE]":
                        await reply.linger()
                        if chunk := reader.end():
                            yield chunk
                        return
                    if chunk := reader.event(name, data):
                        yield chunk
                if not block:
                    raise broken(self._target, "ended before the model had finished")
                if splitter.pending > MAX_BYTES:
                    raise broken(self._target, _TOO_LARGE)
                block = await reply.read()
        except IncompleteReplyError:
            # After a finish reason only the usage can be missing, which is not worth paying twice for.
            if not reader.finished:
                raise
            if chunk := reader.end():
                yield chunk
        finally:
            reply.close()

    async def _opening(self, reply: "Body") -> bytes:
        """The first bytes past a BOM, and past the blanks with which gateways keep a slow reply alive."""
        start = b""
        while BOM_UTF8.startswith(start) and (block := await reply.read()):
            start = (start + block).removeprefix(BOM_UTF8).lstrip()
        return start

    async def _rest(self, reply: "Body", start: bytes) -> bytes:
        data = bytearray(start)
        while block := await reply.read():
            data += block
            if len(data) > MAX_BYTES:
                raise broken(self._target, _TOO_LARGE)
        return bytes(data)
