"""Indexing outside a session."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import asdict

from minimal_agent import ConfigError, SessionManager, SessionView
from minimal_agent.cli import echo
from minimal_agent.errors import suggestion
from minimal_agent.llm import LimitReached
from minimal_agent.plugins import Runtime
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import (
    EnvironmentConfig,
    PathPolicy,
    ReadableFolders,
    host_environment,
)

from .api import Embedder, Index
from .provider import ProviderEmbedder
from .sources import collection_of, configured


class _NoSession(SessionView):
    """All that reading files asks of a session: where the records are, to keep out of them."""

    def __init__(self) -> None:
        self._records = SessionManager.from_config().base_dir

    @property
    def records_dir(self) -> Path:
        return self._records


async def build(runtime: Runtime, names: Sequence[str]) -> list[dict[str, Any]]:
    work = partial(_build, runtime, names)
    embedder = runtime.service(Embedder) if Embedder in runtime.container.services else None  # type: ignore[type-abstract]
    # So that a run's cap binds the whole command, and not each batch.
    return await (embedder.as_one_run(work) if isinstance(embedder, ProviderEmbedder) else work())


async def _build(runtime: Runtime, names: Sequence[str]) -> list[dict[str, Any]]:
    sources = {source.name: source for source in configured(runtime.config)}
    if not sources:
        raise ConfigError('There is no document source. Add one: [search.sources.docs] with path = "docs".')
    if unknown := set(names) - sources.keys():
        name = min(unknown)
        raise ConfigError(f"There is no document source {name!r}. {suggestion(name, sources)}")
    index, workspace = _parts(runtime)
    policy = runtime.service(PathPolicy) if PathPolicy in runtime.container.services else None  # type: ignore[type-abstract]
    readable = ReadableFolders()
    environment = host_environment(_NoSession(), readable, runtime.service(EnvironmentConfig), policy)
    rows: list[dict[str, Any]] = []
    for name in names or sources:
        collection = collection_of(workspace, name)
        try:
            documents, skipped = await sources[name].read(workspace, environment, readable)
            synced = await index.sync(collection, documents)
            embedded = await index.embed(collection, partial(_show, name, set()))
            rows.append({"source": name, **asdict(synced), "embedded": embedded, "skipped": skipped})
        except ToolError as error:
            limit = {"limit": True} if isinstance(error.__cause__, LimitReached) else {}
            rows.append({"source": name, "error": str(error), **limit})
    return rows


async def drop_sources(runtime: Runtime, names: Sequence[str]) -> list[dict[str, Any]]:
    """A name need not be in the settings any more."""
    if not names:
        raise ConfigError("Name the sources to drop: minimal-agent index --drop NAME")
    index, workspace = _parts(runtime)
    try:
        return [
            {"source": name, "dropped": await index.drop(collection_of(workspace, name))} for name in names
        ]
    except ToolError as error:
        return [{"source": ", ".join(names), "error": str(error)}]


def _parts(runtime: Runtime) -> tuple[Index, Path]:
    return runtime.service(Index), runtime.config.workspace or Path.cwd()  # type: ignore[type-abstract]


def _show(name: str, shown: set[int], done: int, total: int) -> None:
    if (twentieth := 20 * done // total) not in shown:
        shown.add(twentieth)
        echo(f"{name}: embedded {done:,} of {total:,} chunks", err=True)
