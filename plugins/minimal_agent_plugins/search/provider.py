"""A provider's embeddings. They are asked for as model calls, so they are gated, billed and recorded."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TypeVar

from minimal_agent import LLM, Message, Role
from minimal_agent.config import Config
from minimal_agent.llm import (
    Connection,
    Endpoint,
    IncompleteReplyError,
    LimitReached,
    LLMError,
    Provider,
    ReplyTimeoutError,
    UnreachableError,
    gated,
)
from minimal_agent.plugins import PluginSet

from .api import SearchError
from .config import SearchConfig

T = TypeVar("T")
BACKEND = "embeddings"


class NotEmbeddingsError(LLMError):
    maybe_billed = True


_CAUSES = {
    UnreachableError: "cannot be reached",
    ReplyTimeoutError: "did not answer in time",
    IncompleteReplyError: "broke off its answer",
    NotEmbeddingsError: "did not answer with embeddings",
}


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
            # The transport's own advice names the chat model's settings.
            cause = f"answered HTTP {error.status}" if error.status else _CAUSES.get(type(error), "failed")
            raise SearchError(f"{self.name} {cause}. Check the [search] table.") from error
        vectors: list[list[float]] | None = reply.raw
        if vectors is None:
            raise SearchError("A session's record holds no vectors to replay.")
        return vectors


class _Embeddings(Provider):
    backends = (BACKEND,)
    generates = False

    def connect(self, endpoint: Endpoint) -> Connection:
        from .connection import EmbeddingsConnection

        return EmbeddingsConnection(endpoint)
