"""One attempt at a chat completion."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from attrs import evolve

from minimal_agent.llm import (
    Connection,
    Endpoint,
    IncompleteReplyError,
    ModelRequest,
    Provider,
    ProviderTool,
    SchemaSupport,
    StreamChunk,
)
from minimal_agent.plugins import PerLoop, importing, off_loop
from minimal_agent_plugins.models.vendors import CLOUDS, DIALECTS, dialect_at

from .backends import target_of
from .clouds import cloud_url
from .credentials import Credentials, EntraID, KeyFunction
from .encoder import ChatCompletionsEncoder
from .reader import ReplyReader
from .reply import Reply
from .sending import Sender
from .stops import Ending
from .thinking import ThinkTags

if TYPE_CHECKING:
    from openai import AsyncOpenAI


@asynccontextmanager
async def _importing(module: str) -> AsyncIterator[object]:
    """aiohttp is slow to import, so that waits for the first request, and is kept off the event loop."""
    yield await off_loop(importing()(import_module), module, __package__)


_imported = PerLoop(lambda: _importing(".transport"))  # sessions that start together wait for one thread
_sdk_imported = PerLoop(lambda: _importing(".sdk_transport"))
_sdk_types_imported = PerLoop(lambda: _importing("openai.types.chat"))


class ChatCompletionsProvider(Provider):
    backends = tuple(DIALECTS)

    def rank(self, endpoint: Endpoint) -> int:
        return 0 if endpoint.api in ("responses", "messages") else 1

    def connect(self, endpoint: Endpoint) -> Connection:
        return ChatCompletionsConnection(endpoint)


class ChatCompletionsConnection(Connection):
    """A model behind the chat-completions API."""

    path: ClassVar[str] = "/chat/completions"
    through_sdk = True
    """Whether Bedrock and Vertex are reached through the openai SDK."""
    key_header: str | None = None
    """Where a key function's key goes besides `Authorization`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._given = endpoint
        self._in_cloud = self.through_sdk and endpoint.backend in CLOUDS and endpoint.client is None
        if self._in_cloud:
            endpoint = evolve(endpoint, base_url=cloud_url(endpoint, self.path == "/responses"))
        self.model = endpoint.model
        self._continuity = endpoint.reasoning_continuity
        self.target = target_of(endpoint)
        self._transport: Sender | None = None

    async def prepare(self) -> None:
        await self._open()

    def credentials(self) -> Credentials | None:
        """What signs each attempt, where a fixed key does not."""
        if self._given.key_function:
            return KeyFunction(self._given.key_function, self.key_header)
        if self._given.auth == "entra":
            service = "ai" if self.path == "/messages" else "cognitiveservices"
            return EntraID(f"https://{service}.azure.com/.default")
        return None

    async def _open(self) -> Sender:
        if self._transport is None:
            transport = await self._new_transport()
            self._transport = self._transport or transport
        return self._transport

    async def _new_transport(self) -> Sender:
        if self._in_cloud or self._given.client is not None:
            await _sdk_imported.get()
            from .sdk_transport import BorrowedTransport, CloudTransport

            return (CloudTransport if self._in_cloud else BorrowedTransport)(self._given, self.target)
        await _imported.get()
        from .transport import Transport

        return Transport(self.target, self.credentials())

    async def _post(self, path: str, body: bytes, headers: dict[str, str] | None = None) -> Reply:
        await self.prepare()
        transport = await self._open()
        return Reply(self.target, await transport.post(path, body, headers))

    def provider_tool(self, tool: ProviderTool) -> ProviderTool:
        from .provider_tools import fitted

        return fitted(tool, self.path, str(self.target.backend), self.model)

    def schema_support(self, schema: Mapping[str, Any]) -> SchemaSupport:
        mode = dialect_at(self._given).structured
        return "never" if mode == "json_object" else mode

    def encoder(self) -> ChatCompletionsEncoder:
        return ChatCompletionsEncoder(
            self.model, self.target.backend, base_model=self._given.base_model, continuity=self._continuity
        )

    @cached_property
    def raw(self) -> "AsyncOpenAI":
        from .sdk import cloud_client, sdk_client

        if self._in_cloud:
            return cloud_client(self._given, self.target)
        return self._given.client or sdk_client(self.target, self.credentials())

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
