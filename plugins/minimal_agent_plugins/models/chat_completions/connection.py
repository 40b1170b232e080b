"""One attempt at a chat completion."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from minimal_agent.llm import (
    Connection,
    Endpoint,
    IncompleteReplyError,
    ModelRequest,
    Provider,
    SchemaSupport,
    StreamChunk,
)
from minimal_agent.plugins import PerLoop, off_loop

from .backends import DIALECTS, dialect_of, target_of
from .encoder import ChatCompletionsEncoder
from .reader import ReplyReader
from .reply import Reply
from .stops import Ending
from .thinking import ThinkTags

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from .transport import Transport

_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-|o)\d")


@asynccontextmanager
async def _importing(module: str) -> AsyncIterator[object]:
    """aiohttp is slow to import, so that waits for the first request, and is kept off the event loop."""
    yield await off_loop(import_module, module, __package__)


_imported = PerLoop(lambda: _importing(".transport"))  # sessions that start together wait for one thread
_sdk_types_imported = PerLoop(lambda: _importing("openai.types.chat"))


class ChatCompletionsProvider(Provider):
    backends = tuple(DIALECTS)

    def rank(self, endpoint: Endpoint) -> int:
        return 0 if endpoint.api in ("responses", "messages") else 1

    def connect(self, endpoint: Endpoint) -> Connection:
        return ChatCompletionsConnection(endpoint)


class ChatCompletionsConnection(Connection):
    """A model behind the chat-completions API."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.model = endpoint.model
        self._continuity = endpoint.reasoning_continuity
        self.target = target_of(endpoint)
        self._transport: Transport | None = None

    async def prepare(self) -> None:
        if self._transport is None:
            await _imported.get()
            from .transport import Transport

            self._transport = Transport(self.target)

    async def _post(self, path: str, body: bytes, headers: dict[str, str] | None = None) -> Reply:
        await self.prepare()
        assert self._transport
        return Reply(self.target, await self._transport.post(path, body, headers))

    def schema_support(self, schema: Mapping[str, Any]) -> SchemaSupport:
        # By the model's name, since these backends reach other servers too. Most of those apply the schema
        # to every reply, so that no tool is ever called.
        if self.target.backend in ("openai", "azure") and _OPENAI_MODEL.match(self.model):
            return "with_tools"
        return "without_tools" if dialect_of(self.target.backend).takes_schema else "never"

    def encoder(self) -> ChatCompletionsEncoder:
        return ChatCompletionsEncoder(self.model, self.target.backend, continuity=self._continuity)

    @cached_property
    def raw(self) -> "AsyncOpenAI":
        from .sdk import sdk_client

        return sdk_client(self.target)

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        if request.want_raw:
            await _sdk_types_imported.get()
        reply = await self._post("/chat/completions", body)
        reader, ending, tags = ReplyReader(self.target, request), Ending(self.target), ThinkTags()
        document = None
        try:
            document = await reply.document()
            if document:
                yield tags.read(ending.translate(reader.whole(document)))
            done = bool(document)
            while not done:
                for name, data in await reply.events():
                    done = data == b"[DONE]"
                    if done:
                        await reply.linger()
                        break
                    if chunk := reader.event(name, data):
                        yield tags.read(ending.translate(chunk))
        except IncompleteReplyError:
            # After a finish reason only the usage can be missing, which is not worth paying twice for.
            if not reader.finished:
                raise
        finally:
            reply.close()
        ending.check()
        if chunk := tags.rest():
            yield chunk
        if not document and (chunk := reader.end()):
            yield chunk
