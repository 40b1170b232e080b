"""One request to OpenAI's `/embeddings`, over the transport of the chat models."""

import json
from collections.abc import AsyncGenerator
from contextlib import closing

from minimal_agent.llm import ModelRequest, StreamChunk, Usage
from minimal_agent.plugins import off_loop
from minimal_agent_plugins.models.chat_completions.api import ChatCompletionsConnection, dump

from .provider import NotEmbeddingsError


class EmbeddingsConnection(ChatCompletionsConnection):
    def encoder(self) -> "EmbeddingsConnection":  # type: ignore[override]
        return self

    def encode(self, request: ModelRequest) -> list[bytes]:
        return [dump({"model": self.model, "input": [each.text for each in request.messages]})]

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        with closing(await self._post("/embeddings", body)) as reply:
            data = await reply.document() or b""
        try:
            chunk = await off_loop(_chunk, data)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise NotEmbeddingsError("The answer holds no embeddings.") from error
        yield chunk


def _chunk(data: bytes) -> StreamChunk:
    reply = json.loads(data)
    counts = reply.get("usage") or {}
    tokens = counts.get("prompt_tokens") or counts.get("total_tokens")
    usage = Usage(prompt_tokens=tokens, total_tokens=tokens, cost_usd=counts.get("cost")) if tokens else None
    vectors = [item["embedding"] for item in sorted(reply["data"], key=lambda item: item["index"])]
    return StreamChunk(raw=vectors, finish_reason="stop", usage=usage)
