"""Search over documents and tools, on one shared index."""

from collections.abc import Callable

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.config import Config
    from minimal_agent.plugins import Service

    from .api import Embedder, Index
    from .config import SearchConfig
    from .embedders import MiniLM
    from .index import FusedIndex
    from .provider import ProviderEmbedder

    def chosen(kind: str) -> Callable[[Config], bool]:
        return lambda config: config.table("search", SearchConfig).embeddings == kind

    return [
        Service(Index, FusedIndex),
        Service(Embedder, MiniLM, chosen("local")),
        Service(Embedder, ProviderEmbedder, chosen("provider")),
    ]


@hookimpl
def register_state() -> list[object]:
    from .offer import Dropped

    return [Dropped]


@hookimpl
def register_tools() -> list[object]:
    from .offer import Offer

    return [Offer]


@hookimpl
def register_commands() -> list[object]:
    from .commands import SOURCES, index

    return [index, SOURCES]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .embedders import check_search

    return [check_search]


@hookimpl
def register_forgetters() -> list[object]:
    from .forgetting import forget_collections

    return [forget_collections]
