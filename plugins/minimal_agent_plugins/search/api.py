"""The one search index, for other plugins. List "search" in `requires`, and ask for an `Index`."""

from collections.abc import Callable, Iterable
from typing import Protocol

from attrs import frozen

from minimal_agent.plugins import owner_key
from minimal_agent.tools import ToolError

Progress = Callable[[int, int], object]
"""Takes the chunks done and the chunks in all."""
Keep = Callable[[str], bool]
"""Takes a document's id, and says whether it may be found."""


class SearchError(ToolError):
    """The index or the embedder cannot be used. The message says why."""


@frozen
class Document:
    """A text to index."""

    id: str
    """Unique in its collection, such as a path."""
    text: str
    title: str = ""
    """Searched with each chunk of the text."""


@frozen
class Hit:
    """A chunk of a document that a search found."""

    id: str
    text: str
    """The chunk that matched."""
    first_line: int
    last_line: int
    score: float
    """Higher is better. It compares only within one result."""


@frozen
class Synced:
    """What a sync did, counted in documents."""

    changed: int
    """Documents that were added or replaced."""
    removed: int
    unchanged: int


def owned(owner: str | None, collection: str) -> str:
    """The name of an owner's own collection, which `Agent.forget` drops. For None it is unchanged."""
    return f"owner:{owner_key(owner)}/{collection}" if owner else collection


class Index(Protocol):
    """Named collections of documents. It is a cache, so sync before each search.

    All of a user's workspaces and processes share it, so put what tells yours apart in the name,
    as in `f"memory:{folder}"`. Pass the name through `owned` if the documents are one owner's.
    """

    async def sync(self, collection: str, documents: Iterable[Document]) -> Synced:
        """Make the collection hold just these, by content hash. `documents` is read in another thread.

        Keyword search is current on return. Embeddings, if enabled, follow in the background,
        or within the next searches if they are billed.
        """

    async def search(
        self, collection: str, query: str, *, limit: int = 5, keep: Keep | None = None
    ) -> list[Hit]:
        """The best chunks first. `query` is plain text. `keep` picks by id, in another thread."""

    async def embed(self, collection: str, progress: Progress | None = None) -> int:
        """Embed what is still missing, now. Returns how many chunks that was: 0 with embeddings off."""

    def notice(self, collection: str) -> str | None:
        """Why it is searched by keywords alone though embeddings are on: their progress, or their failure."""

    async def drop(self, collection: str) -> bool:
        """Delete a collection. Returns whether there was one."""


class Embedder(Protocol):
    """Offer one as a service, and leave `search.embeddings` off, to use your own.

    One that says `billed = True` never works in the background, so a run pays for all that it does.
    """

    @property
    def name(self) -> str:
        """Vectors are kept under it, so it changes whenever they would."""

    async def embed(self, texts: list[str]) -> list[list[float]]:
        """One vector for each text."""
