"""A provider's embeddings. They are asked for as model calls, so they are gated, billed and recorded."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import cached_property
from json import dumps
from typing import Any, TypeVar

from minimal_agent import LLM, Message, Role
from minimal_agent.config import Config
from minimal_agent.llm import (
    Connection,
    Endpoint,
    IncompleteReplyError,
    LimitReached,
    LLMError,
    ModelRequest,
    Provider,
    RateLimitError,
    ServerError,
    StreamChunk,
    UnreachableError,
    Usage,
    gated,
)
from minimal_agent.plugins import PluginSet, off_loop

from .api import SearchError
from .config import SearchConfig

T = TypeVar("T")
BACKEND = "embeddings"


class ProviderEmbedder:
    """Any server with OpenAI's `/embeddings`. It gets only the key in `[search]`."""

    lifetime = "process"
    billed = True

    def __init__(self, config: SearchConfig, settings: Config, plugins: PluginSet) -> None:
        self._config = config
        self._settings = settings
        self._selection = plugins.selection
        url = config.base_url
        self.name = f"{config.model} at {url and url.host}:{url and url.port}"

    @cached_property
    def _llm(self) -> LLM:
        config = self._config
        return LLM(
            config.model or "",
            backend=BACKEND,
            base_url=str(config.base_url).rstrip("/"),
            api_key=(config.api_key or "").strip(),
            timeout=60,
            max_retries=2,
            settings={"input_usd_per_mtok": config.usd_per_mtok, "output_usd_per_mtok": 0},
            provider=_Embeddings(),
        )

    async def as_one_run(self, work: Callable[[], Awaitable[T]]) -> T:
        return await gated(work, self._llm, self._settings, self._selection)

    async def embed(self, texts: list[str]) -> list[list[float]]:
        messages = [Message(role=Role.USER, content=text or " ") for text in texts]
        return await self.as_one_run(lambda: self._ask(messages))

    async def _ask(self, messages: list[Message]) -> list[list[float]]:
        try:
            # Nothing is generated, so the gates reserve the least that they can.
            reply = await self._llm.generate(messages, max_tokens=1)
        except LimitReached as limit:
            unpriced = limit.key.endswith("_usd") and not limit.extendable
            remedy = (
                f"The price of {self.name} is unknown, so {limit.key} cannot be kept. "
                "Set search.usd_per_mtok."
            )
            raise SearchError(remedy if unpriced else str(limit)) from limit
        except LLMError as error:
            raise SearchError(f"{self.name} {error}") from error
        vectors: list[list[float]] | None = reply.raw
        if vectors is None:
            raise SearchError("A session's record holds no vectors to replay.")
        return vectors


class _Embeddings(Provider):
    backends = (BACKEND,)
    generates = False

    def connect(self, endpoint: Endpoint) -> Connection:
        return _Connection(endpoint)


class _Connection(Connection):
    def __init__(self, endpoint: Endpoint) -> None:
        self.model, self._endpoint = endpoint.model, endpoint

    def encoder(self) -> "_Connection":
        return self

    def encode(self, request: ModelRequest) -> list[bytes]:
        texts = [each.text for each in request.messages]
        return [dumps({"model": self.model, "input": texts}, ensure_ascii=False).encode(errors="replace")]

    async def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        import httpx2

        endpoint, headers = self._endpoint, {"Content-Type": "application/json"}
        if endpoint.api_key:
            headers["Authorization"] = f"Bearer {endpoint.api_key}"
        try:
            async with await off_loop(lambda: httpx2.AsyncClient(timeout=endpoint.timeout)) as client:
                reply = await client.post(f"{endpoint.base_url}/embeddings", content=body, headers=headers)
        except httpx2.HTTPError as error:
            unsent = isinstance(
                error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.LocalProtocolError
            )
            # Its text may hold the key.
            raise (UnreachableError if unsent else IncompleteReplyError)(
                f"cannot be reached: {type(error).__name__}."
            ) from error
        if not reply.is_success:
            status, wait = reply.status_code, reply.headers.get("retry-after", "")
            kind = RateLimitError if status == 429 else ServerError if status >= 500 else LLMError
            raise kind(
                f"answered HTTP {status}. Check the [search] table.",
                status=status,
                retry_after=int(wait) if wait.isdecimal() else None,
            )
        try:
            chunk = _chunk(await off_loop(reply.json))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise _NotEmbeddings("did not answer with embeddings. Check search.base_url.") from error
        yield chunk


class _NotEmbeddings(LLMError):
    maybe_billed = True


def _chunk(reply: dict[str, Any]) -> StreamChunk:
    counts = reply.get("usage") or {}
    tokens = counts.get("prompt_tokens") or counts.get("total_tokens")
    return StreamChunk(
        raw=[item["embedding"] for item in sorted(reply["data"], key=lambda item: item["index"])],
        finish_reason="stop",
        usage=Usage(prompt_tokens=tokens, total_tokens=tokens, cost_usd=counts.get("cost"))
        if tokens
        else None,
    )
