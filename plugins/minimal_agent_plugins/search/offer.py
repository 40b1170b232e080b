"""The tool is offered only while the session has a source."""

from collections.abc import Mapping, Sequence
from typing import Any

from minimal_agent.agent import AgentSpec
from minimal_agent.config import Current
from minimal_agent.session import State
from minimal_agent.tools import AnyTool, ToolSource

from .sources import CONFIGURED, Source


class Dropped(State):
    name = "search.dropped"
    rewinds = False

    def reset(self) -> None:
        self.names: set[str] = set()

    def apply(self, data: Mapping[str, Any]) -> None:
        (self.names.add if data["dropped"] else self.names.discard)(data["source"])


class Offer(ToolSource):
    def __init__(self, current: Current, dropped: Dropped) -> None:
        self._current = current
        self._dropped = dropped
        self._sources: list[Source] = []
        self._tools: Sequence[AnyTool] = ()

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        sources = [each for each in self._current.get(CONFIGURED) if each.name not in self._dropped.names]
        if sources != self._sources:
            from .tool import SearchDocuments

            self._sources, self._tools = sources, [SearchDocuments(sources)] if sources else ()
        return self._tools
