"""The index as a service: keywords at once, and embeddings in the background."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from minimal_agent.config import user_dir
from minimal_agent.errors import describe_error
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins._shared.text import escaped

from .api import Document, Embedder, Hit, Keep, Progress, SearchError, Synced
from .config import SearchConfig
from .embedders import require

T = TypeVar("T")
BATCH = 32
MAX_QUERY = 2000
MAX_TITLE = 300
_Key = tuple[asyncio.AbstractEventLoop, str]  # and a collection's name


class FusedIndex:
    """It imports SQLite and the rest on first use, since most runs never search."""

    lifetime = "process"

    def __init__(self, config: SearchConfig, embedder: Embedder | None = None) -> None:
        self._wait = config.wait_seconds
        self._embedder = embedder
        self._building: dict[_Key, asyncio.Task[None]] = {}
        self._notices: dict[str, str] = {}
        self._billed = getattr(embedder, "billed", False)
        self._turns: WeakValueDictionary[_Key, asyncio.Lock] = WeakValueDictionary()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for loop, collection in list(self._building):
            if loop is asyncio.get_running_loop():
                await self._stop(collection)

    async def sync(self, collection: str, documents: Iterable[Document]) -> Synced:
        from . import tables
        from .database import Damaged

        by_id = await off_loop(_by_id, documents)
        try:
            synced = await _transact(tables.sync, collection, by_id)
        except Damaged:
            synced = await _transact(tables.sync, collection, by_id)
        key = (asyncio.get_running_loop(), collection)
        if self._embedder and not self._billed and key not in self._building:
            task = self._building[key] = asyncio.create_task(self._build(collection))
            task.add_done_callback(lambda _: self._building.pop(key))
        return synced

    async def search(
        self, collection: str, query: str, *, limit: int = 5, keep: Keep | None = None
    ) -> list[Hit]:
        from . import tables

        query = escaped(query[:MAX_QUERY]).strip()
        if not query:
            return []
        vector = await self._query_vector(collection, query)
        meaning = (self._embedder.name, vector) if self._embedder and vector else None
        return await _transact(tables.search, collection, query, meaning, keep or (lambda id: True), limit)

    async def embed(self, collection: str, progress: Progress | None = None) -> int:
        await self._stop(collection)
        return await self._fill(collection, progress)

    def notice(self, collection: str) -> str | None:
        return self._notices.get(collection)

    async def drop(self, collection: str) -> bool:
        from . import tables

        await self._stop(collection)
        self._notices.pop(collection, None)
        return await _transact(tables.drop, collection)

    async def _stop(self, collection: str) -> None:
        if task := self._building.get((asyncio.get_running_loop(), collection)):
            task.cancel()
            await asyncio.wait([task])

    async def _build(self, collection: str, deadline: float = math.inf) -> None:
        try:
            await self._fill(collection, None, deadline)
        except Exception as error:
            self._failed(collection, error)

    async def _fill(self, collection: str, progress: Progress | None, deadline: float = math.inf) -> int:
        """The first batch is done whatever the deadline."""
        from . import tables

        if self._embedder is None:
            return 0
        model, done = self._embedder.name, 0
        # A sync may add more meanwhile.
        while ids := await _transact(tables.missing, collection, model):
            for start in range(0, len(ids), BATCH):
                self._notices[collection] = (
                    f"Keywords only for now: {start:,} of {len(ids):,} new chunks are embedded."
                )
                if done and time.monotonic() >= deadline:
                    return done
                if texts := await _transact(tables.texts, collection, model, ids[start : start + BATCH]):
                    vectors = dict(zip(texts, await self._vectors(list(texts.values())), strict=True))
                    await _transact(tables.keep_vectors, model, vectors)
                    done += len(texts)
                if progress:
                    progress(min(start + BATCH, len(ids)), len(ids))
        self._notices.pop(collection, None)
        return done

    async def _vectors(self, texts: list[str]) -> list[bytes]:
        assert self._embedder is not None
        require("numpy")
        return await off_loop(_packed, await self._embedder.embed(texts), len(texts))

    async def _query_vector(self, collection: str, query: str) -> bytes | None:
        """None unless every chunk has its vector, since those that had one would crowd out the rest."""
        key = (asyncio.get_running_loop(), collection)
        if self._billed:
            # Here, since a background task would outlive the run that pays, and its caps and record.
            deadline = time.monotonic() + self._wait
            async with self._turns.setdefault(key, asyncio.Lock()):
                await self._build(collection, deadline)
        elif task := self._building.get(key):
            await asyncio.wait([task], timeout=self._wait)
        if self._embedder is None or collection in self._notices:
            return None
        try:
            return (await self._vectors([query]))[0]
        except Exception as error:
            self._failed(collection, error)
            return None

    def _failed(self, collection: str, error: Exception) -> None:
        cause = error if isinstance(error, SearchError) else describe_error(error)
        self._notices[collection] = f"Keywords only, since embedding failed. {cause}"
        log.warning("%s", self._notices[collection])


def _by_id(documents: Iterable[Document]) -> dict[str, Document]:
    """SQLite and tokenizers refuse lone surrogates."""
    clean = (Document(escaped(d.id), escaped(d.text), escaped(d.title[:MAX_TITLE])) for d in documents)
    return {each.id: each for each in clean}


def _packed(vectors: list[list[float]], count: int) -> list[bytes]:
    from .vectors import packed

    return packed(vectors, count)


async def _transact(work: Callable[..., T], name: str, *more: Any) -> T:
    from .database import transact

    return await off_loop(transact, user_dir() / "search", lambda db: work(db, escaped(name), *more))
