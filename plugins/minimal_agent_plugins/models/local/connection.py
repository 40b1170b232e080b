"""A connection to the embedded model. It imports nothing of the `local` extra until a model is wanted."""

import asyncio
import threading
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from attrs import evolve

from minimal_agent import MissingExtraError
from minimal_agent.llm import Backend, Connection, Encoder, Endpoint, ModelRequest, StreamChunk

from . import background, reply_tool
from .config import LocalConfig
from .text_only import TextOnlyEncoder

if TYPE_CHECKING:
    from .server import Server

_EXTRA = ("gguf", "huggingface_hub", "loky", "numpy", "tqdm", "xllamacpp")
# A processor may need many minutes for a long prompt, and says nothing meanwhile.
_TIMEOUT = 3600.0


class LocalConnection(Connection):
    """A chat-completions connection to a server that `prepare()` starts."""

    def __init__(self, endpoint: Endpoint, config: LocalConfig) -> None:
        self.model = endpoint.model
        self._endpoint = endpoint
        self._config = config
        self._lock = threading.Lock()
        self._replies_by_tool = False
        self._starting: Future[tuple[Server, Connection]] | None = None

    async def prepare(self) -> None:
        await self._started()

    def encoder(self) -> Encoder:
        from minimal_agent_plugins.models.chat_completions.api import ChatCompletionsEncoder

        encoder = TextOnlyEncoder(ChatCompletionsEncoder(self.model, Backend.LOCAL))
        return reply_tool.ReplyToolEncoder(encoder) if self._replies_by_tool else encoder

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        server, wire = await self._started()
        from .prefix import prime

        await prime(server, body, request.messages)
        reader = (
            reply_tool.ReplyReader() if self._replies_by_tool and reply_tool.is_offered(request) else None
        )
        async with aclosing(wire.send(body, request)) as chunks:
            async for chunk in chunks:
                yield reader.read(chunk) if reader else chunk

    @property
    def raw(self) -> Any:
        """The SDK's client, once the model has started."""
        started = self._starting
        return started.result()[1].raw if started and started.done() and not started.exception() else None

    async def _started(self) -> "tuple[Server, Connection]":
        with self._lock:
            if self._starting is None or (self._starting.done() and self._starting.exception()):
                self._starting = background.start(self._start)
            starting = self._starting
        return starting.result() if starting.done() else await asyncio.wrap_future(starting)

    def _start(self) -> "tuple[Server, Connection]":
        if not all(map(find_spec, _EXTRA)):
            raise MissingExtraError("The embedded model", "local")
        from minimal_agent_plugins.models.chat_completions.api import ChatCompletionsConnection

        from . import smollm
        from .cache import ModelCache
        from .server import serve

        cache = ModelCache(self._config.cache_dir)
        model = cache.get(self._endpoint.model)
        server = serve(model.path, self._config, cache.folder / ".prompts")
        self.model, self.context_window = model.name, server.context_window
        family = smollm.family_of(model.path)
        self.profile = family.profile if family else None
        self._replies_by_tool = family is smollm.SMOLLM3
        endpoint = evolve(
            self._endpoint,
            model=model.name,
            base_url=f"{server.url}/v1",
            api_key=server.key,
            headers={},
            timeout=self._endpoint.timeout or _TIMEOUT,
        )
        return server, ChatCompletionsConnection(endpoint)
