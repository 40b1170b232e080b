"""A second model's opinion of the tools that a search found."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING

from minimal_agent.plugins import in_own_thread, off_loop
from minimal_agent_plugins.search.api import SearchError
from minimal_agent_plugins.search.config import SearchConfig
from minimal_agent_plugins.search.embedders import RERANK_MODULES, model_file, require

if TYPE_CHECKING:
    from minimal_agent_plugins.search.bert import Encoder

MODEL = "sentence-transformers/all-MiniLM-L12-v2"
FAMILIES = 20
SHARE = 0.5
_FILES = ("config.json", "tokenizer.json", "model.safetensors")


class Reranker:
    def __init__(self, config: SearchConfig) -> None:
        self._name = config.rerank_model or MODEL
        self._wait = config.wait_seconds
        self._loading: Future[Encoder] | None = None

    async def rescored(
        self, query: str, scores: Mapping[str, float], texts: Mapping[str, str]
    ) -> dict[str, float]:
        """It reads one tool of each of the best families. The other families count as the worst of those."""
        from .verbs import families

        best = list(families(scores).values())[:FAMILIES]
        encoder = await self._encoder()
        cosines = await off_loop(encoder.cosines, query, [texts[min(names)] for names in best])
        by_name = {name: cosine for names, cosine in zip(best, cosines, strict=True) for name in names}
        least, most = min(cosines), max(*cosines, 0.01)
        return {
            name: (1 - SHARE) * score + SHARE * by_name.get(name, least) / most
            for name, score in scores.items()
        }

    async def _encoder(self) -> "Encoder":
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = in_own_thread(self._load)  # so that a download never holds up an exit
        loading = self._loading
        if not loading.done():
            waiting = asyncio.wrap_future(loading)
            waiting.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio logs it
            await asyncio.wait([waiting], timeout=self._wait)
        if not loading.done():
            raise SearchError(f"{self._name} is still loading.")
        return loading.result()

    def _load(self) -> "Encoder":
        try:
            require(*RERANK_MODULES)
            from minimal_agent_plugins.search.bert import Encoder

            return Encoder(*(model_file(self._name, name) for name in _FILES))
        except Exception as error:
            raise SearchError(f"{self._name} cannot be loaded: {error}") from error
