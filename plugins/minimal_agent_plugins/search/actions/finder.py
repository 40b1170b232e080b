"""Finding tools: the index's hits, reranked if that is on, and then ordered by their verbs."""

import hashlib
from collections.abc import Sequence

from minimal_agent.errors import describe_error
from minimal_agent.plugins import off_loop
from minimal_agent.tools import AnyTool
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.search.api import Document, Embedder, Index, SearchError
from minimal_agent_plugins.search.config import SearchConfig

from .entries import schema
from .reranker import Reranker

CHUNKS = 200
MANY = 100


class Finder:
    lifetime = "process"

    def __init__(self, config: SearchConfig, index: Index, embedder: Embedder | None = None) -> None:
        self._index = index
        self._reranker = Reranker(config) if config.rerank else None
        self._advise = embedder is None and "embeddings" not in config.model_fields_set

    async def find(
        self, tools: Sequence[AnyTool], query: str, limit: int
    ) -> tuple[list[AnyTool], str | None]:
        """The best tools, and a note if the search was not all that the settings ask for."""
        from .verbs import ranked

        self._advise_once(len(tools))
        collection, documents = await off_loop(_documents, tools)
        await self._index.sync(collection, documents)
        # A long description is several chunks, of which the best counts.
        hits = await self._index.search(collection, query, limit=max(CHUNKS, limit * 10))
        scores: dict[str, float] = {}
        for hit in hits:
            scores.setdefault(hit.id, hit.score / hits[0].score)
        notes = [self._index.notice(collection)]
        if self._reranker and scores:
            texts = {each.id: f"{each.title}\n{each.text}" for each in documents}
            try:
                scores = await self._reranker.rescored(query, scores, texts)
            except Exception as error:
                cause = error if isinstance(error, SearchError) else describe_error(error)
                notes.append(f"Not reranked. {cause}")
                log.warning("%s", notes[-1])
        by_name = {tool.name: tool for tool in tools}
        names = dict.fromkeys([query.strip(), *await off_loop(ranked, query, scores)])
        found = [by_name[name] for name in names if name in by_name]
        return found[:limit], " ".join(filter(None, notes)) or None

    def _advise_once(self, count: int) -> None:
        if self._advise and count > MANY:
            self._advise = False
            log.warning(
                "%s tools are searched by keywords alone, which misses requests in other words. To search by "
                'meaning, install the search extra and set search.embeddings to "local". '
                '"off" ends this note.',
                f"{count:,}",
            )


def _documents(tools: Sequence[AnyTool]) -> tuple[str, list[Document]]:
    """Named by content, so that sessions with other tools never sync over each other."""
    documents = [Document(tool.name, schema(tool).description, tool.name.replace("_", " ")) for tool in tools]
    return f"tools:{hashlib.sha256(ascii(documents).encode()).hexdigest()}", documents
