"""The parts that a replay puts in place of a session's own. They write only to copies."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from minimal_agent import LLM, MinimalAgentError
from minimal_agent.agent import AgentSpec
from minimal_agent.audit import Source
from minimal_agent.llm import Connection, LLMTool, ModelProfile, ModelRequest, ReasoningConfig
from minimal_agent.plugins import off_loop
from minimal_agent.session import Blobs
from minimal_agent.tools import Advertiser, Catalog, fetches, origin_of


class StateCopy:
    """The session's state folder. The copy lasts as long as this object."""

    def __init__(self, source: Source) -> None:
        self._stored = source.directory / "state"

    def make(self) -> Path:
        folder = tempfile.mkdtemp(prefix="minimal-agent-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        if self._stored.is_dir():
            shutil.copytree(self._stored, folder, symlinks=True, dirs_exist_ok=True)
        return Path(folder)


class StoredBlobs(Blobs):
    def __init__(self, source: Source) -> None:
        super().__init__(None)
        self._source = source

    async def get(self, key: str) -> bytes | None:
        own = await super().get(key)
        return own if own is not None else await off_loop(self._source.blob, key)


class ReplayCatalog(Catalog):
    """Today's tools, with the recorded schemas in place of the sources that fetch."""

    def __init__(
        self, recorded: dict[int, LLMTool], spec: AgentSpec, registered: Sequence[tuple[str, Any]], *rest: Any
    ) -> None:
        """`recorded` has those of the request at hand, by their place. Its owner keeps it up to date."""
        local = [(plugin, item) for plugin, item in registered if not fetches(item)]
        super().__init__(spec, local, *rest)
        self._recorded = recorded if len(local) < len(registered) else {}
        self._todays: Sequence[LLMTool] = ()
        advertiser = next((item for _, item in local if isinstance(item, Advertiser)), None)
        self._stand_in_names = {tool.name for tool in advertiser.stand_ins} if advertiser else set()

    async def refresh(self) -> None:
        self.offered = self._todays
        await super().refresh()
        self._todays = self.offered
        recorded = self._recorded
        if not recorded:
            return
        # An advertiser's pick rested on what was fetched, so all of that request's tools are recorded.
        names = {tool.name for tool in recorded.values()}
        advertised = self._stand_in_names and self._stand_in_names <= names
        offered = (
            [] if advertised else [tool for tool in self._todays if not self._is_recorded(tool.name, names)]
        )
        for place, tool in recorded.items():
            offered.insert(place, tool)
        self.offered = offered

    def _is_recorded(self, name: str, recorded: set[str]) -> bool:
        """Whether the record has this tool, under the name that a clash gave it."""
        origin = origin_of(self.by_name[name])
        return origin is not None and not recorded.isdisjoint(
            (name, origin.prefix + name, origin.unique_name)
        )


class _NoModel(Connection):
    def __init__(self, model: str, profile: dict[str, Any] | None) -> None:
        self.model = model
        if profile:
            self.profile = ModelProfile(
                prompt=profile["prompt"],
                tools=None if profile["tools"] is None else frozenset(profile["tools"]),
                hidden_tools=frozenset(profile.get("hidden_tools", ())),
            )

    def encoder(self) -> NoReturn:
        raise MinimalAgentError("A replay has no model.")

    def send(self, body: bytes, request: ModelRequest) -> NoReturn:
        raise MinimalAgentError("A replay has no model.")


def offline_llm(llm: LLM, model: dict[str, Any]) -> LLM:
    """A copy that has the recorded model's name and profile, and cannot be called."""
    offline, reasoning = llm.with_connection(_NoModel(model["name"], model["profile"])), model["reasoning"]
    offline.backend = model["backend"]
    offline.reasoning_config = ReasoningConfig(**reasoning) if reasoning else None
    return offline
