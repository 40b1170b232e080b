"""One attempt at a call, through a pydantic-ai model."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any

from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_core import to_jsonable_python

from minimal_agent.llm import (
    Connection,
    Endpoint,
    IncompleteReplyError,
    ModelRequest,
    ProviderTool,
    ReplyTimeoutError,
    SchemaSupport,
    StreamChunk,
)

from . import native, replies, requests, tap
from .errors import translate

_PRICED_AS = {"bedrock": "aws", "bedrock-mantle": "aws", "google-cloud": "google", "xai": "x-ai"}
# Where a message starts or a list ends. The record keeps each piece once, however often it is sent.
_PIECES = re.compile(rb'(?=\{"(?:role|parts|content)":|\], ?")')


class RequestAsJson:
    """Sizes a call for the gates. For a model with no client to hook, it is also what is recorded."""

    def encode(self, request: ModelRequest) -> list[bytes]:
        values = [list(request.tools), *request.messages, {**request.options, **request.extra}]
        lines = (json.dumps(each, ensure_ascii=False) for each in to_jsonable_python(values, fallback=str))
        return [line.encode(errors="replace") + b"\n" for line in lines]


class ModelConnection(Connection):
    def __init__(self, endpoint: Endpoint, make: Callable[[], Model]) -> None:
        self.model = endpoint.model
        self._endpoint, self._make = endpoint, make
        self._owner = {"provider": endpoint.backend, "model": endpoint.model}
        self._made: Model | None = None
        self._client_kind: str | None = None

    @property
    def raw(self) -> Model:
        if self._made is None:
            made = self._make()
            self._client_kind = tap.attach(made)
            self.encodes_in_send = self._client_kind is not None
            self.vendor = _PRICED_AS.get(made.system, made.system)
            self._made = made
        return self._made

    async def prepare(self) -> None:
        if self._made is None:
            await asyncio.to_thread(lambda: self.raw)

    def schema_support(self, schema: Mapping[str, Any]) -> SchemaSupport:
        return "without_tools" if self.raw.profile.get("supports_json_schema_output") else "never"

    def provider_tool(self, tool: ProviderTool) -> ProviderTool:
        return native.fitted(tool, self.raw)

    def encoder(self) -> RequestAsJson:
        return RequestAsJson()

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        # Again, since a provider makes a new client after it was closed.
        tap.attach(self.raw)
        async with aclosing(self._attempt(request)) as items:
            async for item in items:
                if isinstance(item, StreamChunk):
                    yield item
                    continue
                last = replies.last_chunk(item, request, self._owner)
                yield last  # first, so that a failed reply is billed
                if last.finish_reason == "error":
                    reason = replies.vendors_reason(item) or "error"
                    raise IncompleteReplyError(f"The reply of {self.model} failed with the reason {reason}.")
                if request.stream and self.encodes_in_send and not last.finish_reason:
                    raise IncompleteReplyError(f"The reply of {self.model} broke off before its end.")

    async def _attempt(self, request: ModelRequest) -> AsyncGenerator[StreamChunk | ModelResponse, None]:
        """The model runs in a task of its own, so that it can wait while the gateway writes the record."""
        line, has_left = tap.Tap(), False
        task = asyncio.create_task(self._call(request, line))
        try:
            while True:
                item = await self._next(line)
                if isinstance(item, Exception):
                    raise translate(item, self.model, line.secrets, has_left) from None
                if isinstance(item, tap.Leaving):
                    if has_left:
                        raise IncompleteReplyError(
                            f"The client of {self.model} set out to send a second request in one call, "
                            "which no budget has reserved. Switch off its retries and redirects."
                        )
                    yield StreamChunk(sending=[piece for piece in _PIECES.split(item.body) if piece])
                    has_left = True
                    if item.permit.set_running_or_notify_cancel():
                        item.permit.set_result(None)
                elif item is not None:
                    yield item
                    if isinstance(item, ModelResponse):
                        return
        finally:
            line.close()
            task.cancel()
            await asyncio.wait([task])

    async def _next(self, line: tap.Tap) -> Any:
        seconds = self._endpoint.timeout
        try:
            async with asyncio.timeout(seconds):
                return await line.queue.get()
        except TimeoutError:
            raise ReplyTimeoutError(f"{self.model} was silent for {seconds:g} s. Raise timeout.") from None

    async def _call(self, request: ModelRequest, line: tap.Tap) -> None:
        tap.current.set(line)
        model, put = self.raw, line.queue.put_nowait
        try:
            messages = requests.messages(request, self._owner)
            parameters = requests.parameters(request, model)
            settings = requests.settings(request, self._endpoint.headers)
            if self._client_kind == "httpx":
                settings["max_retries"] = 0
            how: dict[str, Any] = {"model_settings": settings, "model_request_parameters": parameters}
            if request.stream:
                async with model_request_stream(model, messages, **how) as stream:
                    async for event in stream:
                        put(replies.chunk_of(event))  # None too, which shows that the server is not silent
                response = stream.get()
            else:
                response = await model_request(model, messages, **how)
            put(response)
        except Exception as error:
            put(error)
